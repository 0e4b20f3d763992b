--- Lets a modified buffer be written with no warning when it already has all that has changed in its file.
--- An undo leaves it so, and Neovim, which compares only the file's time, would ask whether to overwrite the file.
local M = {}

local bases = {} ---@type table<integer, string> each file's text, as far as its buffer has taken it in
local overwritable = {} ---@type table<integer, string> the stamp of each file that its buffer may replace

local function stamp(buf)
  local stat = vim.uv.fs_stat(vim.api.nvim_buf_get_name(buf))
  return stat and ("%d %d %d"):format(stat.mtime.sec, stat.mtime.nsec, stat.size)
end

local function buffer_text(buf)
  return table.concat(vim.api.nvim_buf_get_lines(buf, 0, -1, true), "\n") .. "\n"
end

--- In the form that `buffer_text` has, or nil if the file cannot be read.
local function file_text(buf)
  local was_read, text = pcall(vim.fn.readblob, vim.api.nvim_buf_get_name(buf))
  local encoding = vim.bo[buf].fileencoding
  if was_read and encoding ~= "" and encoding ~= "utf-8" then
    text = vim.iconv(text, encoding, "utf-8")
  end
  if was_read and text then
    return text:gsub("^\239\187\191", ""):gsub("\r\n", "\n"):gsub("\n$", "") .. "\n"
  end
end

--- The numbers of the lines that only the old text has, and of those that only the new one has, as two sets.
local function differing_lines(old, new)
  local removed, added = {}, {}
  for _, hunk in ipairs(vim.text.diff(old, new, { result_type = "indices" })) do
    for line = hunk[1], hunk[1] + hunk[2] - 1 do
      removed[line] = true
    end
    for line = hunk[3], hunk[3] + hunk[4] - 1 do
      added[line] = true
    end
  end
  return removed, added
end

--- Whether `text` has every line that was added between `before` and `after`, and none that was removed.
local function has_change(text, before, after)
  local removed, added = differing_lines(before, after)
  local gone_from_before, gone_from_after = differing_lines(before, text), differing_lines(after, text)
  for line in pairs(removed) do
    if not gone_from_before[line] then
      return false
    end
  end
  for line in pairs(added) do
    if gone_from_after[line] then
      return false
    end
  end
  return true
end

--- Has Neovim look at the file's time without a warning. Returns whether it had changed.
local function check_quietly(buf)
  local has_changed = false
  local listener = vim.api.nvim_create_autocmd("FileChangedShell", {
    buffer = buf,
    callback = function()
      has_changed = true
      vim.v.fcs_choice = ""
    end,
  })
  vim.cmd("silent! checktime " .. buf)
  vim.api.nvim_del_autocmd(listener)
  return has_changed
end

--- Stands in for the buffer's next write, to add the `!` that skips the warning.
local function force_next_write(buf)
  local group = vim.api.nvim_create_augroup("loop.saving", { clear = false })
  vim.api.nvim_clear_autocmds({ group = group, buffer = buf })
  vim.api.nvim_create_autocmd("BufWriteCmd", {
    group = group,
    buffer = buf,
    nested = true,
    callback = function(event)
      vim.api.nvim_clear_autocmds({ group = group, buffer = buf })
      local is_own_file = event.match == vim.api.nvim_buf_get_name(buf)
      local is_forced = vim.v.cmdbang == 1 or is_own_file and overwritable[buf] == stamp(buf)
      local target = is_own_file and "" or vim.fn.fnameescape(event.match)
      local was_written, problem =
        pcall(vim.cmd, ("write%s %s %s"):format(is_forced and "!" or "", vim.v.cmdarg, target))
      if not was_written then
        vim.api.nvim_echo({ { problem:match("E%d+:.*") or problem } }, true, { err = true })
      end
      if vim.bo[buf].modified then
        force_next_write(buf)
      end
    end,
  })
end

--- Call it when the buffer has been read or written.
function M.note_in_step(buf)
  if bases[buf] and not vim.bo[buf].modified then
    bases[buf], overwritable[buf] = buffer_text(buf), nil
  end
end

--- Call it when the buffer is shared with the server.
function M.follow(buf)
  if bases[buf] then
    return
  elseif not vim.bo[buf].modified then
    bases[buf] = buffer_text(buf)
  else
    bases[buf] = not check_quietly(buf) and file_text(buf) or ""
  end
end

function M.forget(buf)
  bases[buf], overwritable[buf] = nil, nil
end

--- Call it when loop may have changed the buffer's file.
function M.note_file_change(buf)
  if not vim.bo[buf].modified then
    return
  end
  local now = stamp(buf)
  local text = bases[buf] and now ~= overwritable[buf] and file_text(buf)
  if text and has_change(buffer_text(buf), bases[buf], text) then
    bases[buf] = text
    if check_quietly(buf) or overwritable[buf] then
      overwritable[buf] = now
      force_next_write(buf)
    end
  end
end

return M
