"""A test that skips itself, for unittest and for pytest."""

import unittest


class Sample(unittest.TestCase):
    def test_skips(self) -> None:
        self.skipTest("it is only an example")


if __name__ == "__main__":
    unittest.main()
