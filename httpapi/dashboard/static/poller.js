// Asks the server for figures over and over, and keeps the header honest about their age.
//
// Staleness is judged by a clock of its own, and not by a request's timeout. So a frozen server
// shows within seconds, while a slow one has time to answer. A server that is too slow to keep the figures
// fresh has a state of its own, or the header would go back and forth with each answer.

import { isProblem } from "./api.js";
import { reason } from "./format.js";
import { showConnection } from "./header.js";

const intervalMs = 1000;
/** The longest rest that a slow server is given between polls. It leaves a poll time to end before the figures are stale. */
const maxRestMs = 1500;
const staleMs = 3000;
/** After an answer that took this long, the next one is not expected before the figures are stale. */
const slowMs = staleMs - maxRestMs;
/** The limit for a slow server. It covers a rest, and the server's own wait for a back end that is frozen. */
const slowStaleMs = 10_000;
const clockMs = 250;
/** The rest after a token has run out of its rate. Asking on would use up each request that the rate gives back. */
const rateRestMs = 30_000;

export class Poller {
  #ask;
  #missed;
  #running = false;
  #lastPoll = Promise.resolve();
  /** When the last answer came, or else when polling began. */
  #since = 0;
  #answered = false;
  #slow = false;
  #failure = "";
  #restUntil = 0;

  /**
   * @param {() => Promise<void>} ask Gets new figures, and shows them.
   * @param {() => void} missed Is called for each poll that fails, or is left out, as in a hidden tab.
   */
  constructor(ask, missed) {
    this.#ask = ask;
    this.#missed = missed;
    setInterval(() => this.#showConnection(), clockMs);
    setTimeout(() => this.#repeat(), intervalMs);
  }

  start() {
    this.#running = true;
    this.#since = Date.now();
    this.#answered = false;
    this.#slow = false;
    return this.poll();
  }

  stop() {
    this.#running = false;
  }

  /** Gets new figures now. Polls take turns, so that an older answer never lands on a newer one. */
  poll() {
    this.#lastPoll = this.#lastPoll.then(() => this.#attempt());
    return this.#lastPoll;
  }

  async #attempt() {
    if (!this.#running) return;
    const started = performance.now();
    try {
      await this.#ask();
      this.#slow = performance.now() - started >= slowMs;
      this.#since = Date.now();
      this.#answered = true;
      this.#failure = "";
    } catch (error) {
      this.#failure = reason(error);
      this.#missed();
      if (isProblem(error, "rate_limited")) this.#restUntil = Date.now() + rateRestMs;
    }
    this.#showConnection();
  }

  async #repeat() {
    // A poll that is under way is not this one's to be timed by.
    await this.#lastPoll;
    const started = performance.now();
    if (document.hidden || Date.now() < this.#restUntil) this.#missed();
    else await this.poll();
    const took = performance.now() - started;
    setTimeout(() => this.#repeat(), Math.min(Math.max(intervalMs - took, 4 * took), maxRestMs));
  }

  #showConnection() {
    if (!this.#running) return showConnection("");
    const waited = Date.now() - this.#since;
    const age = this.#answered ? waited / 1000 : null;
    const limit = this.#slow ? slowStaleMs : staleMs;
    if (this.#failure || waited >= limit) return showConnection("stale", age, this.#failure || "Waiting for the server");
    if (this.#slow) return showConnection("slow", age);
    showConnection(this.#answered ? "live" : "");
  }
}
