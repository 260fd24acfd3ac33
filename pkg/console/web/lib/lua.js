// Cuts Lua into tokens to colour.

const token = new RegExp([
  /(?<comment>--\[(?<commentLevel>=*)\[[^]*?(?:\]\k<commentLevel>\]|$)|--.*)/,
  /(?<string>\[(?<level>=*)\[[^]*?(?:\]\k<level>\]|$)|"(?:\\[^]|[^"\\\n])*"?|'(?:\\[^]|[^'\\\n])*'?)/,
  /(?<number>0[xX][\da-fA-F.]+(?:[pP][-+]?\d+)?|\d+(?:\.(?!\.)\d*)?(?:[eE][-+]?\d+)?|(?:true|false|nil)\b)/,
  /(?<keyword>(?:and|break|do|else|elseif|end|for|function|goto|if|in|local|not|or|repeat|return|then|until|while)\b)/,
  /(?<call>[A-Za-z_]\w*(?= ?[("{]))/,
  /[A-Za-z_]\w*|[^]/,
].map((part) => part.source).join('|'), 'g');

const classes = ['comment', 'string', 'number', 'keyword', 'call'];

/**
 * Gives the tokens of each line. Plain text has the class "".
 * @param {string} source
 */
export function tokenize(source) {
  /** @type {{text: string, class: string}[][]} */
  const lines = [[]];
  for (const match of source.matchAll(token)) {
    const kind = classes.find((name) => match.groups?.[name] !== undefined) ?? '';
    match[0].split('\n').forEach((text, i) => {
      if (i > 0) lines.push([]);
      const line = lines[lines.length - 1], last = line.at(-1);
      if (last?.class === kind) last.text += text;
      else line.push({text, class: kind});
    });
  }
  return lines;
}

/** The line of the script that an error names, or 0. @param {string} error */
export const lineOf = (error) => Number(/(?:^|\s)script:(\d+):/.exec(error)?.[1] ?? 0);
