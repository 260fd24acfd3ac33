// Calls the node: bridge.go is the other end.

/** A failed call. Its code is gRPC's name for it. */
class Refusal extends Error {
  /**
   * @param {string} code
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/**
 * @param {unknown} error
 * @param {...string} codes
 */
export const refusedAs = (error, ...codes) => error instanceof Refusal && codes.includes(error.code);

/**
 * Yields the messages of an answer as they arrive.
 * @param {string} route
 * @param {object} request
 * @param {AbortSignal} [signal]
 * @returns {AsyncGenerator<any>}
 */
async function* post(route, request, signal) {
  const lost = () => {
    signal?.throwIfAborted();
    throw new Refusal('Unavailable', 'the node does not answer');
  };
  const response = await fetch(route, {method: 'POST', headers: {'Content-Type': 'application/json'}, body: JSON.stringify(request), signal}).catch(lost);
  if (!response.ok || !response.body) throw new Refusal('Unknown', `${response.status} ${await response.text()}`);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  try {
    for (let rest = ''; ;) {
      const {value = lost()} = await reader.read().catch(lost);
      const lines = (rest + value).split('\n');
      rest = lines.pop() ?? '';
      for (const {message, code, error} of lines.map((line) => JSON.parse(line))) {
        if (code === 'OK') return;
        if (code === 'Unauthenticated' && route.startsWith('call/')) dispatchEvent(new CustomEvent('shutout', {detail: error}));
        if (code) throw new Refusal(code, error);
        yield message;
      }
    }
  } finally {
    reader.cancel().catch(() => {}); // it has failed already
  }
}

/**
 * Posts to a route, and gives the last message.
 * @param {string} route
 * @param {object} [request]
 * @param {AbortSignal} [signal]
 */
export async function ask(route, request = {}, signal = undefined) {
  let last;
  for await (last of post(route, request, signal));
  return last;
}

/**
 * Calls a method that has one answer.
 * @template {keyof Answers} M
 * @param {M} method
 * @param {object} request
 * @param {AbortSignal} [signal]
 * @returns {Promise<Answers[M]>}
 */
export const call = (method, request, signal) => ask(`call/${method}`, request, signal);

/**
 * Calls a method that streams, and gives its first answers.
 * @template {keyof Answers} M
 * @param {M} method
 * @param {object} request
 * @param {AbortSignal} [signal]
 * @returns {Promise<Answers[M][]>}
 */
export async function collect(method, request, signal, most = Infinity) {
  const answers = [];
  for await (const answer of post(`call/${method}`, request, signal)) {
    if (answers.push(answer) >= most) break;
  }
  return answers;
}

/**
 * @param {string} path
 * @param {AbortSignal} [signal]
 */
export const getObject = async (path, signal) => (await call('ModelService/List', {path}, signal)).objects[0];

/** @param {object} request a ChangeRequest */
export async function change(request) {
  const answers = await collect('ModelService/Change', request);
  return {differences: answers.flatMap((a) => a.differences), notes: answers.flatMap((a) => a.notes)};
}

/**
 * Edits an object, unless that would overwrite what another has changed since it was read.
 * @param {ModelObject} object
 * @param {'SET' | 'MOVE' | 'REMOVE'} operation
 * @param {object} [fields] further ones of the Edit
 */
export const edit = (object, operation, fields) =>
  change({edits: [{operation: `OPERATION_${operation}`, path: object.path, revision: object.revision, ...fields}]});

/**
 * Repeats work while the tab is in view, with a pause after each round.
 * @param {AbortSignal} signal
 * @param {number} pause in milliseconds
 * @param {() => Promise<unknown>} work
 * @param {(error: unknown) => void} failed
 */
export async function poll(signal, pause, work, failed) {
  while (!signal.aborted) {
    await work().catch((error) => signal.aborted || failed(error));
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (document.hidden) await new Promise((resolve) => document.addEventListener('visibilitychange', resolve, {once: true}));
  }
}
