// The open frame's labels, with undo, and their way to the disk. Labels are replaced, never changed.

import { api, say } from "/shared/page.js";

const RETRY_MS = 1000, SLOW_MS = 60000, UNDO_STEPS = 500;

export const query = (path, values) => `${path}?${new URLSearchParams(values)}`;
const fetchFrame = (name) => api(query("frame", { name }), "GET", undefined, SLOW_MS);

// A state follows from an edit only where that claims less. Done and good are a person's word.
function withSoundState(labels) {
  const { state, shapes, finished } = labels;
  if (shapes.length && (state === "done" || state === "good")) return { ...labels, state: "done" };
  if (!shapes.length && state === "good") return labels;
  return { ...labels, state: shapes.length || finished.length ? "partly done" : "unlabelled" };
}

export class Editor {
  frame = null; // It has a name, a width and a height.
  labels = null;
  failure = "";
  past = [];
  future = [];
  #saved = null;
  #revisions = new Map();
  #saving = null;
  #opening = 0;

  constructor(onChange) {
    this.onChange = onChange;
  }

  get isSaved() { return this.labels === this.#saved; }
  get revision() { return this.#revisions.get(this.frame.name); }

  #adopt({ labels, revision, ...frame }) {
    // Undo must not overwrite what somebody else has done since.
    if (revision !== this.#revisions.get(frame.name)) {
      [this.past, this.future] = [this.past, this.future].map((steps) => steps.filter(({ name }) => name !== frame.name));
    }
    this.#revisions.set(frame.name, revision);
    this.frame = frame;
    this.labels = this.#saved = labels;
    this.failure = "";
    this.onChange();
  }

  async requireSaved() {
    await this.#saving;
    if (!this.isSaved) throw new Error("this frame's edits are not saved yet.");
  }

  // Returns false if another frame was asked for meanwhile.
  async open(name) {
    const number = ++this.#opening;
    await this.requireSaved();
    const before = this.labels, frame = await fetchFrame(name);
    await this.requireSaved();
    const isWanted = number === this.#opening;
    if (isWanted && (name !== this.frame?.name || before === this.labels)) this.#adopt(frame);
    return isWanted;
  }

  // Shows what another tab has saved, unless this one has moved on meanwhile.
  async refresh() {
    const before = this.labels, frame = await fetchFrame(this.frame.name);
    if (before === this.labels && this.isSaved && frame.revision !== this.revision) this.#adopt(frame);
  }

  async discard() {
    this.#adopt(await fetchFrame(this.frame.name));
  }

  edit(changes) {
    this.past = [...this.past.slice(-UNDO_STEPS), { name: this.frame.name, labels: this.labels }];
    this.future = [];
    this.#set(withSoundState({ ...this.labels, ...changes }));
  }

  // `from` and `to` are "past" and "future", either way round.
  async travel(from, to) {
    const step = this[from].at(-1);
    if (step && step.name !== this.frame.name) await this.open(step.name);
    if (!step || step !== this[from].at(-1) || step.name !== this.frame.name) return;
    this[from].pop();
    this[to].push({ name: step.name, labels: this.labels });
    this.#set(step.labels);
  }

  #set(labels) {
    this.labels = labels;
    this.onChange();
    this.#startSaving();
  }

  #startSaving() {
    // The edit is drawn first, as a large frame's labels take a while to send.
    this.#saving ??= new Promise((wake) => setTimeout(wake, 20)).then(() => this.#save()).finally(() => {
      this.#saving = null;
      this.onChange();
    });
  }

  async #save() {
    while (!this.isSaved) {
      const { labels, frame: { name }, revision: base } = this;
      try {
        this.#revisions.set(name, await api(query("frame", { name, base }), "PUT", labels, SLOW_MS));
        this.#saved = labels;
        this.failure = "";
      } catch (error) {
        const theirs = await fetchFrame(name).catch(() => null);
        if (theirs && theirs.revision !== base) return this.#giveWay(theirs);
        this.failure = error.message;
        return void setTimeout(() => this.#startSaving(), RETRY_MS);
      }
    }
  }

  #giveWay(theirs) {
    const mine = this.labels;
    this.#adopt(theirs);
    this.past.push({ name: theirs.name, labels: mine });
    say("Your last edit is not saved: this frame was changed in another tab or program, and now shows that version. Undo puts yours in its place.", true);
  }
}
