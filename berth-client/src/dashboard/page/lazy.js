// What is too costly to read with every overview, and is read only while the page has a use for it.

/** @import { Loaded } from "./types.js" */
import { read } from "./connection.js";

const RETRY_MS = 1000;

/** @template T */
export class Lazy {
  /** @type {Loaded<T>} */
  value = "loading";
  /** @type {string | null} The version that `value` is of, or that is being read. */
  #version = null;
  #isReading = false;
  #path;
  #onChange;

  /**
   * @param {string} path
   * @param {() => void} onChange
   */
  constructor(path, onChange) {
    this.#path = path;
    this.#onChange = onChange;
  }

  /**
   * Reads it, unless it was last read under the same `version`.
   * @param {string} version
   */
  async want(version) {
    if (this.#isReading || version === this.#version) return;
    [this.#isReading, this.#version] = [true, version];
    try {
      this.value = await read(this.#path);
    } catch {
      this.value = "failed";
      setTimeout(() => (this.#version = null), RETRY_MS);
    }
    this.#isReading = false;
    this.#onChange();
  }
}
