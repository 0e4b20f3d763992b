"""The plugin and the user's buffers, in real Neovim."""

import subprocess

import pytest

from support.neovim import RUFF
from support.replies import call, say

PUSHING = """
vim.lsp.config("ruff", { before_init = function(params) params.capabilities.textDocument.diagnostic = nil end,
  on_init = function(server) server.server_capabilities.diagnosticProvider = nil end })
"""
NUMBERED = "".join(f"line {number}\n" for number in range(1, 31))


def edit(old, new, path="a.py"):
    return call("edit", path=path, old_string=old, new_string=new)


def read(path="a.py"):
    return call("read", path=path)


def test_a_whole_conversation(model, start_neovim, project):
    (project / "a.py").write_text("x = 1\n")
    vim = start_neovim("a.py", init=RUFF)
    vim.type("oface = '🙂🙂'")
    vim.press("<Esc>")
    vim.until(lambda: "🙂" in vim.text("a.py"))
    vim.open_chat()
    vim.finish("/mode ask", "ask")
    model.will(say("Look", "ing.") + read(), edit("x = 1", "x = 2"), edit("🙂'", "é🙂' + missing"), say("Edited."))
    vim.send("change it")

    vim.in_diff()
    assert (vim.text("loop://before"), vim.text("loop://after")) == ("x = 1\nface = '🙂🙂'", "x = 2\nface = '🙂🙂'")
    vim.press("g3")
    vim.answer("Why", "leave x alone")
    vim.until(lambda: "missing" in vim.text("loop://after"))
    vim.in_diff()
    vim.press("g2")
    vim.ends_with("Edited.")
    assert "leave x alone" in model.last.results[1]
    assert "a.py:2: error: Undefined name `missing`" in model.last.results[2]
    assert vim.text("a.py") == "x = 1\nface = '🙂é🙂' + missing"
    assert (project / "a.py").read_text() == "x = 1\n"
    assert vim.eval("tabpagenr('$')") == 1

    vim.press("<Esc><C-w>tu")
    vim.until(lambda: vim.text("a.py") == "x = 1\nface = '🙂🙂'")

    model.will(say("Second answer."), say("Partial", hangs=True))
    vim.finish("second prompt", "Second answer.")
    vim.press("<Esc>gb")
    vim.until(lambda: "second prompt" in vim.text("loop://tree"))
    vim.press("?second prompt<CR><CR>")
    vim.choose(1)
    vim.until(lambda: vim.prompt == "second prompt" and "Second answer." not in vim.chat and "just before" in vim.chat)
    vim.send(", reworded")
    vim.sees("Partial")
    assert "Stop" in vim.bar("loop://prompt")
    vim.press("<Esc><Esc>")
    vim.ends_with("Stopped.")

    again = start_neovim()
    again.open_chat()
    again.sees("second prompt, reworded")
    assert "Looking." in again.chat
    assert "Second answer." not in again.chat


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a\nb\n", b"a\nb\nc\n"),
        (b"a\nb\n", b"new\na\n"),
        (b"a\nb", b"a\nb\nc"),
        (b"a\n", b"a"),
        (b"a\r\nb\r\n", b"a\r\nx\r\ny\r\nb\r\n"),
        (b"\xef\xbb\xbfa\n", b"\xef\xbb\xbfb\n"),
        ("a\x0cb\u2028\né\n".encode(), "a\x0cb\u2028\nè\n".encode()),
        (b"a\rb\nc\n", b"a\rb\nd\n"),
        (b"a\nb\n", b""),
    ],
)
def test_an_edit_to_a_clean_buffer_is_saved_unformatted(model, start_neovim, project, before, after):
    (project / "a.py").write_bytes(before)
    formatter = "vim.cmd('autocmd BufWritePre * call setline(1, 0)')"
    vim = start_neovim("a.py", init=formatter)
    model.will(read(), call("write", path="a.py", content=after.decode("utf-8-sig")), say("Done."))
    vim.finish("go", "Done.")
    assert model.last.results[1].startswith("Changed")
    assert (project / "a.py").read_bytes() == after
    assert not vim.eval("getbufvar('a.py', '&modified')")


@pytest.mark.parametrize(("encoding", "shell"), [("latin-1", "sed -i s/one/two/ a.py"), ("utf-8-sig", "true")])
def test_a_buffer_is_saved_and_undone_in_its_files_encoding(model, start_neovim, project, encoding, shell):
    (path := project / "a.py").write_text("café one\n", encoding)
    vim = start_neovim("a.py")
    model.will(call("bash", command=shell), read(), edit("café", "thé"), say("Done."))
    vim.finish("go", "Done.")
    assert path.read_text(encoding).startswith("thé")
    assert "until the user saves" not in model.last.results[2]
    vim.send("/undo")
    vim.until(lambda: path.read_bytes() == "café one\n".encode(encoding) and vim.text("a.py") == "café one")


@pytest.mark.parametrize("content", [b"x caf\xe9\n", b"x\n"])
def test_a_character_that_the_files_encoding_lacks_is_not_saved(model, start_neovim, project, content):
    (project / "a.py").write_bytes(content)
    vim = start_neovim("a.py", init="vim.o.fileencodings = 'latin1'")
    model.will(read(), edit("x", "🙂"), say("Done."))
    vim.finish("go", "Done.")
    assert (vim.text("a.py")[0], (project / "a.py").read_bytes()) == ("🙂", content)
    assert "until the user saves" in model.last.results[1]


def test_an_edit_to_many_lines_of_a_long_buffer_is_one_change(model, start_neovim, project):
    (path := project / "a.py").write_text(text := "first\n" + "old\nsame\n" * 1000)
    vim = start_neovim("a.py")
    vim.lua("changes = 0; vim.api.nvim_buf_attach(0, false, { on_lines = function() changes = changes + 1 end })")
    model.will(read(), call("edit", path="a.py", old_string="old", new_string="a\nb", replace_all=True), say("Done."))
    vim.finish("go", "Done.")
    assert (path.read_text(), vim.lua("return changes")) == (text.replace("old", "a\nb"), 1)


def test_each_edit_is_one_undo_step_and_typing_goes_on_in_its_place(model, start_neovim, project):
    (project / "a.py").write_text("one two\n")
    vim = start_neovim("a.py")
    model.will(read(), edit("one", "first"), edit("first", "the first"), say("Done."))
    vim.press(":Loop go<CR>$i")
    vim.ends_with("Done.")
    vim.press("X<Esc>")
    for text in ("the first twXo", "the first two", "first two", "one two"):
        vim.until(lambda text=text: vim.text("a.py") == text)
        vim.press("u")


@pytest.mark.parametrize("meanwhile", ["call setline(1, 'typed old')", "call writefile(['typed old'], 'a.py') | edit"])
def test_an_edit_for_text_that_has_just_changed_is_refused(model, start_neovim, project, meanwhile):
    (project / "a.py").write_text("old\n")
    vim = start_neovim("a.py")
    vim.open_chat()
    vim.lua(
        """
        local command, handlers = ..., vim.lsp.get_clients({ name = "loop" })[1].handlers
        local apply = handlers["workspace/applyEdit"]
        handlers["workspace/applyEdit"] = function(...)
          vim.api.nvim_buf_call(vim.fn.bufnr("a.py"), function() vim.cmd(command) end)
          return apply(...)
        end
        """,
        meanwhile,
    )
    model.will(read(), edit("old", "new"), read(), say("Done."))
    vim.finish("go", "Done.")
    assert vim.text("a.py") == "typed old"
    assert "just changed" in model.last.results[1]
    assert "typed old" in model.last.results[2]


def test_buffers_follow_what_a_command_does_to_their_files(model, start_neovim, project):
    for name in ("a.py", "gone.py", "mine.py"):
        (project / name).write_text("old\n")
    vim = start_neovim("-o", "a.py", "gone.py", "new.py", "mine.py", init="vim.o.autoread = false")
    vim.command("call setbufline('mine.py', 1, 'unsaved')")
    shell = call("bash", command="rm gone.py; echo fresh | tee a.py new.py mine.py")
    model.will(shell, read() + read("new.py") + read("gone.py"), say("Done."))
    vim.finish("go", "Done.")
    assert [vim.text(name) for name in ("a.py", "new.py", "mine.py")] == ["fresh", "fresh", "unsaved"]
    assert "unsaved changes to: mine.py]" in model.last.results[0]
    assert ["fresh" in result for result in model.last.results[1:3]] == [True, True]
    assert "old" not in model.last.results[3]


@pytest.mark.parametrize("init", [RUFF, PUSHING + RUFF], ids=["pulled", "pushed"])
def test_only_new_errors_come_back_from_a_file_that_is_not_open(model, start_neovim, project, init):
    (project / "a.py").write_text("x = known\n# vim: shiftwidth=7\n")
    vim = start_neovim(init=init)
    model.will(read(), edit("known", "known + fresh"), call("editor", action="diagnostics"), say("Done."))
    vim.finish("go", "Done.")
    assert "`fresh`" in model.last.results[1]
    assert "`known`" not in model.last.results[1]
    assert "`known`" in model.last.results[2]
    assert vim.eval("[buflisted('a.py'), getbufvar('a.py', '&shiftwidth') == 7]") == [0, 0]


def test_a_server_that_is_slow_to_give_its_first_diagnostics_is_waited_for(model, start_neovim, project):
    (project / "a.py").write_text("old\n")
    server = """
    vim.lsp.config("slow", { filetypes = { "python" }, cmd = function()
      local ready = vim.uv.now() + 2000
      return { notify = function() end, is_closing = function() end, request = function(method, _, reply)
        local at = { line = 0, character = 0 }
        if method == "initialize" then
          reply(nil, { capabilities = { diagnosticProvider = {} } })
        else
          local items = { { range = { start = at, ["end"] = at }, message = "known", severity = 1 } }
          vim.defer_fn(function() reply(nil, { kind = "full", items = items }) end, math.max(0, ready - vim.uv.now()))
        end
        return true, 1
      end }
    end })
    vim.lsp.enable("slow")
    """
    vim = start_neovim(init=server)
    model.will(read(), edit("old", "new"), call("editor", action="diagnostics"), say("Done."))
    vim.finish("go", "Done.")
    assert ["known" in result for result in model.last.results[1:]] == [False, True]


def test_references_are_asked_for_in_the_other_servers_encoding(model, start_neovim, project):
    (project / "a.py").write_text("'🙂' + name\nunused\nname\n")
    server = """
    vim.lsp.config("places", { filetypes = { "python" }, cmd = function()
      return { notify = function() end, is_closing = function() end, request = function(method, params, reply)
        asked = params.position
        local at = { line = 2, character = 0 }
        reply(nil, method == "initialize" and { capabilities = { referencesProvider = true } }
          or { { uri = params.textDocument.uri, range = { start = at, ["end"] = at } } })
        return true, 1
      end }
    end })
    vim.lsp.enable("places")
    """
    vim = start_neovim(init=server)
    model.will(call("editor", action="references", path="a.py", line=1, symbol="name"), say("Done."))
    vim.finish("go", "Done.")
    assert model.last.results == ["a.py:3: name"]
    assert vim.lua("return asked") == {"line": 0, "character": 7}


def test_hunks_are_kept_and_undone_from_the_quickfix_list_and_the_diff(model, start_neovim, project):
    path = project / "a b.py"
    path.write_text(NUMBERED)
    vim = start_neovim("a b.py")
    changed = NUMBERED.replace("line 2\n", "A\n").replace("line 15\n", "B\n").replace("line 28\n", "C\n")
    model.will(read("a b.py"), call("write", path="a b.py", content=changed), say("Done."))
    vim.finish("go", "1 file changed")

    def hunks():
        return [item["lnum"] for item in vim.eval("getqflist()")]

    vim.press("<Esc>gq")
    vim.until(lambda: hunks() == [2, 15, 28])
    vim.press("j:Loop undo<CR>")
    vim.until(lambda: hunks() == [2, 28])
    vim.command("Loop diff")
    vim.in_diff()
    vim.press("dp")
    vim.until(lambda: hunks() == [28] and "A" in vim.text("loop://before"))
    vim.press("q")
    vim.click("Undo all")
    vim.until(lambda: hunks() == [])
    assert path.read_text() == vim.text("a b.py") + "\n" == NUMBERED.replace("line 2\n", "A\n")


def change_three_lines(model, vim):
    changed = NUMBERED.replace("line 2\n", "A\n").replace("line 15\n", "B\n").replace("line 28\n", "C\n")
    model.will(read(), call("write", path="a.py", content=changed), say("Done."))
    vim.finish("go", "1 file changed")


def type_in_file(vim, keys):
    """Types in the first window, and waits for the last key."""
    vim.press(f"<Esc>1<C-w>w{keys}<Esc>:let g:typed = 1<CR>")
    vim.until(lambda: vim.nvim.api.get_mode()["blocking"] or vim.eval("get(g:, 'typed')"))
    assert not vim.nvim.api.get_mode()["blocking"], "Neovim is asking a question."
    vim.command("unlet g:typed")


def hunk_lines(vim):
    return [item["lnum"] for item in vim.eval("getqflist()")]


@pytest.mark.parametrize("saving", ["", ":write<CR>"], ids=["unsaved", "saved"])
def test_hunks_are_kept_and_undone_around_the_users_typing(model, start_neovim, project, saving):
    (path := project / "a.py").write_text(NUMBERED)
    vim = start_neovim("a.py")
    change_three_lines(model, vim)
    vim.press("<Esc>gq")
    vim.until(lambda: hunk_lines(vim) == [2, 15, 28])
    type_in_file(vim, f"Gobelow<Esc>14Gobetween<Esc>gg10Oabove<Esc>{saving}")
    assert hunk_lines(vim) == [12, 26, 39]
    type_in_file(vim, "26G:Loop undo<CR>")
    vim.until(lambda: len(hunk_lines(vim)) == 2 and not vim.state("is_busy"))
    assert hunk_lines(vim) == [12, 39]
    type_in_file(vim, "12G:Loop keep<CR>")
    vim.until(lambda: hunk_lines(vim) == [39] and not vim.state("is_busy"))
    type_in_file(vim, ":Loop undo file<CR>")
    vim.until(lambda: hunk_lines(vim) == [] and not vim.state("is_busy"))
    kept = NUMBERED.replace("line 2\n", "A\n")
    typed = "above\n" * 10 + kept.replace("line 15", "between\nline 15") + "below\n"
    assert (vim.text("a.py") + "\n", path.read_text()) == (typed, typed if saving else kept)
    type_in_file(vim, ":checktime<CR>:write<CR>")
    assert path.read_text() == typed


def test_typing_in_one_hunk_leaves_the_others_usable_even_from_an_older_diff(model, start_neovim, project):
    (project / "a.py").write_text(NUMBERED)
    vim = start_neovim("a.py")
    change_three_lines(model, vim)
    type_in_file(vim, "2GA mine<Esc>8G20onew<Esc>:Loop changes<CR>")
    vim.until(lambda: hunk_lines(vim) == [2, 35, 48])
    type_in_file(vim, "35G:Loop undo<CR>")
    vim.until(lambda: hunk_lines(vim) == [2, 48] and not vim.state("is_busy"))
    vim.command("Loop diff")
    vim.in_diff()
    vim.command("call appendbufline('a.py', 5, repeat(['later'], 30))")
    vim.press("Gdo")
    vim.until(lambda: hunk_lines(vim) == [2])
    lines = NUMBERED.replace("line 2\n", "A mine\n").splitlines()
    assert vim.text("a.py").split("\n") == lines[:5] + ["later"] * 30 + lines[5:8] + ["new"] * 20 + lines[8:]


@pytest.mark.parametrize("types_first", [True, False], ids=["typed before", "typed after"])
def test_a_commands_change_is_undone_under_unsaved_typing(model, start_neovim, project, types_first):
    (path := project / "a.py").write_text(NUMBERED)
    vim = start_neovim("a.py", init="vim.cmd('autocmd BufWritePre a.py let g:formatted = 1')")
    if types_first:
        type_in_file(vim, "Gomine")
    model.will(call("bash", command="sed -i 's/^line 2$/by the shell/' a.py"), say("Done."))
    vim.finish("go", "1 file changed")
    if not types_first:
        assert "by the shell" in vim.text("a.py")
        type_in_file(vim, "Gomine")
    vim.finish("/undo", "Restored")
    assert (path.read_text(), vim.text("a.py")) == (NUMBERED, f"{NUMBERED}mine")
    type_in_file(vim, ":checktime<CR>:write copy.py<CR>:write<CR>")
    assert path.read_text() == (project / "copy.py").read_text() == f"{NUMBERED}mine\n"
    assert vim.eval("[&modified, g:formatted]") == [0, 1]


@pytest.mark.parametrize("is_undone", [False, True])
def test_writing_over_a_change_that_the_buffer_lacks_still_asks(model, start_neovim, project, is_undone):
    (path := project / "a.py").write_text(NUMBERED)
    vim = start_neovim("a.py")
    type_in_file(vim, "Gomine")
    model.will(call("bash", command="sed -i 's/^line 2$/by the shell/' a.py"), say("Done."))
    vim.finish("go", "1 file changed")
    if is_undone:
        vim.finish("/undo", "Restored")
        path.write_text("by another program\n")
    vim.press("<Esc>1<C-w>w:write<CR>")
    vim.answer("really want to write", "n")
    assert "mine" not in path.read_text()


def test_gits_state_and_a_folder_are_listed_and_undone(model, start_neovim, project):
    subprocess.run(["git", "init", "-q", project], check=True)
    vim = start_neovim()
    commit = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first"
    model.will(call("bash", command=f"mkdir empty; {commit}", grants=["git"]), say("Done."))
    vim.send("go")
    vim.click("Accept")
    vim.ends_with("2 files changed")
    vim.click(" .git")
    vim.until(lambda: ".git: git's own state changed" in vim.notices)
    vim.press("gq")
    vim.until(lambda: vim.eval("&buftype") == "quickfix")
    assert vim.eval("getqflist()")[1]["text"] == "empty: Created folder"
    vim.press("j<CR>:copen<CR>2G:Loop undo<CR>")
    vim.until(lambda: len(hunk_lines(vim)) == 1)
    assert not (project / "empty").exists()
    assert vim.eval("v:errmsg") == ""


@pytest.mark.parametrize(("mode", "keys", "kept"), [("auto", "g2", True), ("auto", "g3", False), ("ask", "g2", True)])
def test_the_inline_edit_never_opens_the_chat(model, start_neovim, project, settings, mode, keys, kept):
    settings.write_text(f'mode = "{mode}"\n{settings.read_text()}')
    (project / "a.py").write_text("a\nb\nc\n")
    vim = start_neovim("a.py")
    model.will(say("```\nB\nC\n```"))
    vim.press("jVj\\ae")
    vim.answer("Rewrite", "capitals")
    vim.in_diff()
    assert vim.text("loop://after") == "a\nB\nC"
    vim.press(keys)
    vim.until(lambda: vim.text("a.py") == ("a\nB\nC" if kept else "a\nb\nc") and not vim.state("is_busy"))
    vim.until(lambda: vim.eval("len(getwininfo())") == 1 and bool(vim.state("changes.files")) == (mode == "ask"))
    assert (project / "a.py").read_text() == vim.text("a.py") + "\n"
