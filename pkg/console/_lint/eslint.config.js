import js from '@eslint/js';
import globals from 'globals';

const markup = ['innerHTML', 'outerHTML', 'insertAdjacentHTML', 'setHTMLUnsafe', 'srcdoc'];

export default [
  {ignores: ['web/uplot/']},
  js.configs.recommended,
  {
    languageOptions: {globals: globals.browser},
    rules: {
      'eqeqeq': ['error', 'always', {null: 'ignore'}],
      'no-eval': 'error',
      'no-restricted-properties': ['error', ...markup.map((property) => ({property, message: 'Text stays text: use h().'}))],
      'no-shadow': 'error',
      'no-var': 'error',
      'prefer-const': 'error',
    },
  },
];
