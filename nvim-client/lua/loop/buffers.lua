--- The server's edits, saves and reloads of the user's buffers.
local client = require("loop.client")
local saving = require("loop.saving")
local ui = require("loop.ui")

local M = {}

local LINE_ENDS = { unix = "\n", dos = "\r\n", mac = "\r" }
local MAX_WORK = 1e6 -- changed lines times all lines: for each change, Neovim's LSP client may copy the whole buffer

--- The buffer, if it is still at the version that the server saw.
local function unchanged(document)
  for buf in pairs(client.get().attached_buffers) do
    if vim.uri_from_bufnr(buf) == document.uri and vim.lsp.util.buf_versions[buf] == document.version then
      return buf
    end
  end
end

--- Of a UTF-8 position. LSP also ends a line at a lone CR, which Neovim does not.
local function offset(text, position)
  local start = 0
  for _ = 1, position.line do
    local found = text:find("[\r\n]", start + 1) or #text
    start = text:sub(found, found + 1) == "\r\n" and found + 1 or found
  end
  return start + position.character
end

--- How many items two sequences share at their start, and how many more at their end.
local function shared_ends(old_length, new_length, are_equal)
  local head, tail, most = 0, 0, math.min(old_length, new_length)
  while head < most and are_equal(head + 1, head + 1) do
    head = head + 1
  end
  while head + tail < most and are_equal(old_length - tail, new_length - tail) do
    tail = tail + 1
  end
  return head, tail
end

--- Touches only what differs, so that a cursor on this line stays with its text.
local function change_line(buf, row, old, new)
  local head, tail = shared_ends(#old, #new, function(in_old, in_new)
    return old:byte(in_old) == new:byte(in_new)
  end)
  vim.api.nvim_buf_set_text(buf, row, head, row, #old - tail, { new:sub(head + 1, #new - tail) })
end

--- As one change, from the first line that differs to the last.
local function change_span(buf, old, new)
  local head, tail = shared_ends(#old, #new, function(in_old, in_new)
    return old[in_old] == new[in_new]
  end)
  vim.api.nvim_buf_set_lines(buf, head, #old - tail, true, vim.list_slice(new, head + 1, #new - tail))
end

local function change_lines(buf, old, new)
  local hunks = vim.text.diff(table.concat(old, "\n") .. "\n", table.concat(new, "\n") .. "\n", {
    result_type = "indices",
  })
  local changes = vim.iter(hunks):fold(0, function(count, hunk)
    return count + math.max(1, math.min(hunk[2], hunk[4]))
  end)
  if changes == 0 then -- only 'endofline' differs, and that alone would not be sent
    hunks = { { #old, 1, #new, 1 } }
  elseif changes * #old > MAX_WORK then
    return change_span(buf, old, new)
  end
  for hunk in vim.iter(hunks):rev() do
    local from, removed, to, added = unpack(hunk)
    local row, paired = removed == 0 and from or from - 1, math.min(removed, added)
    if removed ~= added then
      vim.api.nvim_buf_set_lines(
        buf,
        row + paired,
        row + removed,
        true,
        vim.list_slice(new, to + paired, to + added - 1)
      )
    end
    for index = 0, paired - 1 do
      change_line(buf, row + index, old[from + index], new[to + index])
    end
  end
end

local function end_undo_step(buf)
  vim.api.nvim_buf_call(buf, function()
    vim.cmd("let &l:undolevels = &l:undolevels")
  end)
end

local function edit_buffer(buf, edits)
  local old, line_end = vim.api.nvim_buf_get_lines(buf, 0, -1, true), LINE_ENDS[vim.bo[buf].fileformat]
  local text = table.concat(old, line_end) .. (vim.bo[buf].endofline and line_end or "")
  for edit in vim.iter(edits):rev() do
    text = text:sub(1, offset(text, edit.range.start)) .. edit.newText .. text:sub(offset(text, edit.range["end"]) + 1)
  end
  local new = vim.split(line_end == "\n" and text or text:gsub("\r\n", "\n"):gsub(line_end, "\n"), "\n")
  local has_last_end = #new > 1 and new[#new] == ""
  if has_last_end then
    table.remove(new)
  end
  end_undo_step(buf)
  vim.bo[buf].endofline = has_last_end
  change_lines(buf, old, new)
  end_undo_step(buf)
end

--- Neovim's own handler skips the check of the version in some cases, and reports success in all.
function M.apply_edit(params)
  local changes = params.edit.documentChanges
  for _, change in ipairs(changes) do
    local buf = unchanged(change.textDocument)
    if not (buf and vim.bo[buf].modifiable) then
      client.flush()
      return {
        applied = false,
        failureReason = buf and "the buffer is not modifiable" or "the user has just changed it",
      }
    end
  end
  for _, change in ipairs(changes) do
    edit_buffer(unchanged(change.textDocument), change.edits)
  end
  client.flush()
  return { applied = true }
end

--- Neovim would write a stand-in for each character that the file's encoding lacks, and report success.
local function fits_encoding(buf)
  local encoding = vim.bo[buf].fileencoding
  if encoding == "" or encoding:find("^utf") then
    return true
  end
  local text = table.concat(vim.api.nvim_buf_get_lines(buf, 0, -1, true), "\n")
  return vim.iconv(vim.iconv(text, "utf-8", encoding) or "", encoding, "utf-8") == text
end

--- Without autocommands, which is where formatters run. Servers that check on save are still told.
function M.save(document)
  local buf = unchanged(document)
  if not buf or vim.bo[buf].readonly or not fits_encoding(buf) then
    return
  end
  local fixed = vim.bo[buf].fixendofline
  vim.bo[buf].fixendofline = false
  local was_saved, problem = pcall(vim.api.nvim_buf_call, buf, function()
    vim.cmd("silent noautocmd write!")
  end)
  vim.bo[buf].fixendofline = fixed
  if not was_saved then
    return ui.notify("The edited buffer could not be saved. " .. problem, vim.log.levels.WARN)
  end
  saving.note_in_step(buf)
  for _, server in ipairs(vim.lsp.get_clients({ bufnr = buf, method = "textDocument/didSave" })) do
    server:notify("textDocument/didSave", { textDocument = { uri = document.uri } })
  end
end

--- Rereads a clean buffer whose file has changed, with no question asked.
function M.refresh(buf)
  local stat = vim.uv.fs_stat(vim.api.nvim_buf_get_name(buf))
  if vim.bo[buf].modified or vim.bo[buf].buftype ~= "" or not stat or stat.type ~= "file" then
    return
  end
  vim.api.nvim_buf_call(buf, function()
    if ui.is_empty(buf) and stat.size > 0 then -- :checktime would ask about a file that is new
      vim.cmd("silent! edit")
    else
      local was = vim.api.nvim_get_option_value("autoread", { scope = "local" })
      vim.cmd("setlocal autoread | silent! checktime " .. buf)
      vim.cmd(was == nil and "set autoread<" or was and "" or "setlocal noautoread")
    end
  end)
end

function M.reload()
  for _, buf in ipairs(vim.api.nvim_list_bufs()) do
    if vim.api.nvim_buf_is_loaded(buf) and vim.bo[buf].buflisted then
      M.refresh(buf)
      saving.note_file_change(buf)
    end
  end
  client.share_buffers()
end

return M
