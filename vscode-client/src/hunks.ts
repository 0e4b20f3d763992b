/** A changed file's hunks, and where they are in a document that the user may have typed in since. */

import type * as vscode from "vscode";
import { matchLines, splitLines } from "./lines";
import type { ChangedFile } from "./protocol";

/** Lines count from 0. */
interface Place {
  first: number;
  last: number;
  added: number[];
}

interface Hunk extends Place {
  /** The added and removed rows. Typing near the hunk does not alter them, so they identify it. */
  changes: string;
  /** The lines that it replaced, with their context. */
  replaced: string[];
}

export interface PlacedHunk extends Place {
  /** As `/diff` counts, from 1. */
  number: number;
}

/** Their lines are those of `file.after`. */
export function hunksOf(file: ChangedFile | undefined): Hunk[] {
  const hunks: Hunk[] = [];
  let line = 0;
  for (const row of file?.view.diff.split("\n") ?? []) {
    const hunk = hunks.at(-1);
    if (row.startsWith("@@")) {
      line = Math.max(Number(/\+(\d+)/.exec(row)?.[1]) - 1, 0);
      hunks.push({ first: line, last: line, added: [], changes: "", replaced: [] });
    } else if (hunk && row.startsWith(" ")) {
      hunk.replaced.push(row.slice(1));
      line++;
    } else if (hunk && /^[-+]/.test(row)) {
      if (!hunk.changes) hunk.first = line;
      hunk.last = line;
      hunk.changes += `${row}\n`;
      if (row.startsWith("+")) hunk.added.push(line++);
      else hunk.replaced.push(row.slice(1));
    }
  }
  return hunks;
}

export function changesByHunk(file: ChangedFile | undefined): string[] {
  return hunksOf(file).map(({ changes }) => changes);
}

/** Leaves out a hunk that the document lacks, as an unsaved one lacks what a command did to its file. */
export function hunksIn(document: vscode.TextDocument, file: ChangedFile): PlacedHunk[] {
  if (file.after === null) return [];
  const lines = splitLines(document.getText());
  const text = `\n${lines.join("\n")}\n`;
  const matches = matchLines(splitLines(file.after), lines);
  const lineNow = (line: number) => Math.min(matches[line] ?? afterLastMatch(matches, line), lines.length - 1);
  return hunksOf(file).flatMap((hunk, index) => {
    const added = hunk.added.flatMap((line) => matches[line] ?? []);
    const isLacking = added.length === 0 && text.includes(`\n${hunk.replaced.join("\n")}\n`);
    return isLacking ? [] : { number: index + 1, first: lineNow(hunk.first), last: lineNow(hunk.last), added };
  });
}

function afterLastMatch(matches: (number | undefined)[], line: number): number {
  for (let above = line - 1; above >= 0; above--) {
    const match = matches[above];
    if (match !== undefined) return match + 1;
  }
  return 0;
}
