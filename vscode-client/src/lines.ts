/** Finds a text's lines again in a later version of it. */

const MAX_EDITS = 1000;

/** Editors hide a BOM, and make line ends uniform. */
export function splitLines(text: string): string[] {
  return text.replace(/^\uFEFF/, "").split(/\r\n?|\n/);
}

/** For each old line, its index among the new ones, or undefined if it was changed or removed. */
export function matchLines(old: string[], now: string[]): (number | undefined)[] {
  const matches = new Array<number | undefined>(old.length).fill(undefined);
  const shorter = Math.min(old.length, now.length);
  let head = 0;
  for (; head < shorter && old[head] === now[head]; head++) matches[head] = head;
  let tail = 0;
  for (; head + tail < shorter && old.at(-1 - tail) === now.at(-1 - tail); tail++) {
    matches[old.length - 1 - tail] = now.length - 1 - tail;
  }
  const middle = (lines: string[]) => lines.slice(head, lines.length - tail);
  for (let run = shortestEdit(middle(old), middle(now)); run; run = run.previous) {
    for (let back = 1; back <= run.length; back++) matches[head + run.oldEnd - back] = head + run.newEnd - back;
  }
  return matches;
}

/** A stretch of equal lines. One line was added or removed between it and the previous one. */
interface Run {
  oldEnd: number;
  newEnd: number;
  length: number;
  previous?: Run;
}

/** Myers's algorithm. Returns the last run, or undefined if the texts differ too much. */
function shortestEdit(old: string[], now: string[]): Run | undefined {
  const furthest = new Map<number, Run>();
  for (let edits = 0; edits <= MAX_EDITS; edits++) {
    for (let diagonal = -edits; diagonal <= edits; diagonal += 2) {
      const beforeRemoval = furthest.get(diagonal - 1);
      const beforeAddition = furthest.get(diagonal + 1);
      const isRemoval = beforeRemoval !== undefined && beforeRemoval.oldEnd >= (beforeAddition?.oldEnd ?? 0);
      const start = isRemoval ? beforeRemoval.oldEnd + 1 : (beforeAddition?.oldEnd ?? 0);
      let end = start;
      while (end < old.length && old[end] === now[end - diagonal]) end++;
      const previous = isRemoval ? beforeRemoval : beforeAddition;
      const run = { oldEnd: end, newEnd: end - diagonal, length: end - start, previous };
      if (run.oldEnd >= old.length && run.newEnd >= now.length) return run;
      furthest.set(diagonal, run);
    }
  }
  return undefined;
}
