/** A changed file's marks in the editor. They follow their lines while the user types. */

import * as vscode from "vscode";
import { hunksIn } from "./hunks";
import type { ChangedFile } from "./protocol";
import type { Review } from "./review";

const TITLES = { keepHunk: "$(check) Keep", undoHunk: "$(discard) Undo", openChange: "$(diff) Compare" };

export function markChanges(review: Review): vscode.Disposable {
  const added = vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    backgroundColor: new vscode.ThemeColor("diffEditor.insertedLineBackground"),
    overviewRulerColor: new vscode.ThemeColor("editorOverviewRuler.addedForeground"),
  });
  const marksIn = <Mark>(
    document: vscode.TextDocument,
    marks: (document: vscode.TextDocument, file: ChangedFile) => Mark[],
  ) => {
    const file = review.fileAt(document.uri);
    return file ? marks(document, file) : [];
  };
  const tint = () => {
    for (const editor of vscode.window.visibleTextEditors) {
      editor.setDecorations(added, marksIn(editor.document, addedLines));
    }
  };
  return vscode.Disposable.from(
    added,
    review.onUpdate(tint),
    vscode.window.onDidChangeVisibleTextEditors(tint),
    vscode.workspace.onDidChangeTextDocument(({ document }) => review.fileAt(document.uri) && tint()),
    vscode.languages.registerCodeLensProvider(
      { scheme: "file" },
      { onDidChangeCodeLenses: review.onHunksChange, provideCodeLenses: (document) => marksIn(document, lenses) },
    ),
  );
}

function lenses(document: vscode.TextDocument, file: ChangedFile): vscode.CodeLens[] {
  return hunksIn(document, file).flatMap(({ first, number }) =>
    Object.entries(TITLES).map(([name, title]) => {
      const command = { title, command: `loop.${name}`, arguments: [{ file, hunk: number }] };
      return new vscode.CodeLens(startOf(first), command);
    }),
  );
}

function addedLines(document: vscode.TextDocument, file: ChangedFile): vscode.Range[] {
  return hunksIn(document, file).flatMap(({ added }) => added.map(startOf));
}

function startOf(line: number): vscode.Range {
  return new vscode.Range(line, 0, line, 0);
}
