"""The benchmark. A trial measures figures; a row sets one against a baseline and a target."""
