// What differs between Node and a page. Node's globals are looked up, never imported, so that a page needs no bundler.

interface NodeGlobals {
  setImmediate?(callback: () => void): unknown;
  process?: {
    versions?: { undici?: string };
    on?(event: "exit", listener: () => void): unknown;
    off?(event: "exit", listener: () => void): unknown;
  };
}

const node = globalThis as NodeGlobals;

/** Whether fetch is Node's own. */
export const hasNodeFetch = node.process?.versions?.undici !== undefined;

/** Returns 128 random bits in hexadecimal. Unlike randomUUID, getRandomValues also exists on plain-http pages. */
export function randomKey(): string {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** Calls back once the event loop has had a turn. A timer would take a millisecond, or a second in a hidden tab. */
export function afterTurn(callback: () => void): void {
  if (node.setImmediate) {
    node.setImmediate(callback);
    return;
  }
  const { port1, port2 } = new MessageChannel();
  port1.onmessage = () => {
    port1.close();
    callback();
  };
  port2.postMessage(null);
}

export type Timer = ReturnType<typeof setTimeout>;

/** Is setTimeout, except that a delay too long for that, such as Infinity, does not end at once. */
export function startTimer(callback: () => void, ms: number): Timer {
  return setTimeout(callback, Math.min(ms, 2 ** 31 - 1));
}

/** The callbacks share one listener, since Node warns of more than ten. */
const exitCallbacks = new Set<() => void>();

function runExitCallbacks(): void {
  for (const callback of [...exitCallbacks]) {
    callback();
  }
}

/** Has a callback run if the process exits. It does not keep the process alive. */
export function watchExit(callback: () => void): void {
  if (exitCallbacks.size === 0) {
    node.process?.on?.("exit", runExitCallbacks);
  }
  exitCallbacks.add(callback);
}

export function unwatchExit(callback: () => void): void {
  exitCallbacks.delete(callback);
  if (exitCallbacks.size === 0) {
    node.process?.off?.("exit", runExitCallbacks);
  }
}

/** A browser lets requests outlive their page only while their bodies, together, are within this size. */
const keepaliveBudget = 64 * 1024;

/** The bytes of all writers' keepalive requests in flight. Those of the page's other scripts cannot be seen. */
let keepaliveBytes = 0;

export function keepaliveRoom(): number {
  return keepaliveBudget - keepaliveBytes;
}

/** Takes a share of the keepalive budget, and returns the function that gives it back. */
export function reserveKeepalive(bytes: number): () => void {
  keepaliveBytes += bytes;
  return () => {
    keepaliveBytes -= bytes;
  };
}

/** Follows a page as it is hidden, left, and restored from the back/forward cache. */
export class Page {
  /** True from pagehide to pageshow. No timer or answer can be counted on meanwhile. */
  leaving = false;
  readonly #listening = new AbortController();

  /** Returns undefined where there is no page: in Node, or in a worker. */
  static watch(onHide: () => void, onLeave: () => void): Page | undefined {
    return typeof document === "undefined" || typeof window === "undefined" ? undefined : new Page(onHide, onLeave);
  }

  private constructor(onHide: () => void, onLeave: () => void) {
    const options = { signal: this.#listening.signal };
    const onVisibilityChange = () => {
      if (this.hidden) {
        onHide();
      }
    };
    const onPageHide = () => {
      this.leaving = true;
      onLeave();
    };
    const onPageShow = () => {
      this.leaving = false;
    };
    document.addEventListener("visibilitychange", onVisibilityChange, options);
    window.addEventListener("pagehide", onPageHide, options);
    window.addEventListener("pageshow", onPageShow, options);
  }

  get hidden(): boolean {
    return this.leaving || document.visibilityState === "hidden";
  }

  unwatch(): void {
    this.#listening.abort();
  }
}
