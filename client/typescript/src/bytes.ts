const utf8Encoder = new TextEncoder();
const utf8Decoder = new TextDecoder();

/** Up to this size, a loop copies faster than making a view for `set` does. */
const maxShortCopy = 64;

/** The first `length` bytes of an array, which are one write and its line break. It saves making a view for each write. */
export interface Line {
  readonly array: Uint8Array;
  readonly length: number;
}

export function copyOf({ array, length }: Line): Line {
  return { array: array.slice(0, length), length };
}

/** Bytes that grow at the end. A caller that fills `array` itself reserves the room first, and then sets `length`. */
export class Bytes {
  /** It is kept beside the array, whose `buffer` is slow to read. */
  #buffer = new ArrayBuffer(1024);
  array = new Uint8Array(this.#buffer);
  length = 0;

  /** Makes room for more bytes, and returns the array. */
  reserve(count: number): Uint8Array {
    if (this.length + count > this.array.length) {
      this.#grow(Math.max(this.length + count, 2 * this.array.length));
    }
    return this.array;
  }

  #grow(capacity: number): void {
    const old = this.view();
    this.#buffer = new ArrayBuffer(capacity);
    this.array = new Uint8Array(this.#buffer);
    this.array.set(old);
  }

  addByte(byte: number): void {
    this.reserve(1)[this.length++] = byte;
  }

  addLine({ array: from, length: count }: Line): void {
    const array = this.reserve(count);
    const start = this.length;
    if (count > maxShortCopy) {
      array.set(from.subarray(0, count), start);
    } else {
      for (let i = 0; i < count; i++) {
        array[start + i] = from[i] as number;
      }
    }
    this.length = start + count;
  }

  /** For a few characters, this loop is faster than a call of TextEncoder. */
  addASCII(text: string): void {
    const array = this.reserve(text.length);
    let end = this.length;
    for (let i = 0; i < text.length; i++) {
      array[end++] = text.charCodeAt(i);
    }
    this.length = end;
  }

  addText(text: string): void {
    const room = this.reserve(3 * text.length).subarray(this.length);
    this.length += utf8Encoder.encodeInto(text, room).written;
  }

  /** Returns the bytes without copying them. */
  view(): Uint8Array<ArrayBuffer> {
    return new Uint8Array(this.#buffer, 0, this.length);
  }
}

export const lineBreak = 0x0a;

/** Returns the text of some lines, without the last line break. */
export function textOf({ array, length }: Line): string {
  return utf8Decoder.decode(array.subarray(0, length - 1));
}
