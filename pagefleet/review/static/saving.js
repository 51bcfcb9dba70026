// Saves and redos run in the background, so that the person can go on to the next page at once.

import { idOf, post } from "./api.js";

export class Saving {
  onChange = () => {};
  // Promises by page. They never reject.
  saves = new Map();
  redos = new Map();
  #lastRedo = Promise.resolve();

  constructor(drafts) {
    this.drafts = drafts;
  }

  // Resolves to whether it was saved. If it was not, the draft stays and has the error.
  save(draft, changes) {
    const sent = { ...structuredClone(draft), error: undefined, isSent: true };
    const isStillStored = () => JSON.stringify(this.drafts.get(sent)) === JSON.stringify(sent);
    const run = async () => {
      try {
        await post("review", sent, { version: sent.version, changes });
        if (isStillStored()) this.drafts.remove(sent);
        return true;
      } catch (error) {
        const why = error.code === "review_conflict" ? "Someone else has changed the page." : error.message;
        this.drafts.put({ ...(this.drafts.get(sent) ?? sent), error: why });
        return false;
      }
    };
    const saved = this.#track(this.saves, sent, run());
    this.drafts.put(sent);
    return saved;
  }

  // Resolves to the page, or to an error. A browser has only six connections, so one redo runs at a time.
  redo(page, options) {
    const work = this.#lastRedo.then(() => post("redo", page, options)).catch((error) => error);
    return (this.#lastRedo = this.#track(this.redos, page, work));
  }

  #track(running, page, work) {
    const done = work.finally(() => {
      running.delete(idOf(page));
      this.onChange();
    });
    running.set(idOf(page), done);
    this.onChange();
    return done;
  }
}
