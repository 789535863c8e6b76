// For `scripts/lint javascript`, which has the rules that ESLint recommends and a few more.
import { realpathSync } from "node:fs";
import { createRequire } from "node:module";

// The project has no node_modules, so the list of rules comes from the ESLint that is running.
const { builtinRules } = createRequire(realpathSync(process.argv[1]))("eslint/use-at-your-own-risk");
const recommended = [...builtinRules].filter(([, rule]) => rule.meta.docs.recommended).map(([name]) => name);
const more = ["array-callback-return", "eqeqeq", "no-eval", "no-implied-eval", "no-shadow", "no-var", "prefer-const"];

const globals = (names) => ({ globals: Object.fromEntries(names.split(/\s+/).map((name) => [name, "readonly"])) });

export default [
  {
    linterOptions: { reportUnusedDisableDirectives: "error" },
    rules: {
      ...Object.fromEntries([...recommended, ...more].map((name) => [name, "error"])),
      // Users' text must stay text.
      "no-restricted-properties": ["error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property }))],
    },
    languageOptions: globals("AbortController AbortSignal URL URLSearchParams clearTimeout fetch setTimeout"),
  },
  {
    files: ["**/*.js"],
    languageOptions: globals(`Event FormData Node Text TextDecoder TextEncoder addEventListener atob dispatchEvent
      document location performance scrollTo sessionStorage window`),
  },
  { files: ["**/*.mjs"], languageOptions: globals("console process") },
];
