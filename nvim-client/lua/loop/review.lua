--- The changes that are left to keep or undo: in the chat, in the quickfix list and as a diff.
local client = require("loop.client")
local diff = require("loop.diff")
local keys = require("loop.keys")
local rows = require("loop.rows")
local state = require("loop.state")
local ui = require("loop.ui")
local views = require("loop.views")

local M = {}

local FILES_IN_CHAT, CONTEXT_LINES = 10, 3
local NOTHING = "No changes are left to keep or undo."
local list_id -- of our quickfix list

local function send(text, on_outcome)
  require("loop.session").send({ text = text }, on_outcome)
end

local function fetch(with_text, on_changes)
  require("loop.session").when_open(function()
    local id = state.id
    client.flush()
    client.request("loop/session/changes", { sessionId = id, withText = with_text }, function(changes)
      if id == state.id then
        on_changes(changes)
      end
    end)
  end)
end

--- What happened to an item that has no hunks, such as `.git`, a folder or a picture.
local function summary(file)
  return ui.one_line(("%s: %s"):format(file.view.path, file.view.diff:match("^\\ ([^\n]*)") or "Changed"))
end

local function quickfix_items(changes)
  local items = {}
  for _, file in ipairs(changes.files) do
    local path = vim.uri_to_fname(file.uri)
    for _, hunk in ipairs(file.hunks) do
      table.insert(items, { filename = path, lnum = hunk.line, text = ui.one_line(hunk.text) })
    end
    if #file.hunks == 0 and vim.fn.filereadable(path) == 1 then
      table.insert(items, { filename = path, lnum = 1, text = summary(file) })
    elseif #file.hunks == 0 then -- there is nothing to jump to
      table.insert(items, { text = summary(file), user_data = { path = path } })
    end
  end
  return items
end

function M.refresh()
  fetch(false, function(changes)
    state.changes = changes
    require("loop.conversation").refresh()
    if list_id then
      vim.fn.setqflist({}, "r", { id = list_id, items = quickfix_items(changes) })
    end
  end)
end

function M.quickfix()
  fetch(false, function(changes)
    if #changes.files == 0 then
      return ui.notify(NOTHING)
    end
    local title = "loop: changes"
      .. (changes.more > 0 and (" (%d more files are not listed)"):format(changes.more) or "")
    vim.fn.setqflist({}, " ", { title = title, items = quickfix_items(changes) })
    list_id = vim.fn.getqflist({ id = 0 }).id
    vim.api.nvim_set_current_win(require("loop.context").window() or 0)
    vim.cmd("botright copen")
  end)
end

local function file_at(changes, path)
  return vim.iter(changes.files):find(function(file)
    return vim.fn.resolve(vim.uri_to_fname(file.uri)) == vim.fn.resolve(path)
  end)
end

--- The file and line under the cursor, also in the quickfix window.
local function place()
  local item = vim.bo.buftype == "quickfix" and vim.fn.getqflist()[vim.fn.line(".")]
  if item and item.bufnr == 0 then
    return type(item.user_data) == "table" and item.user_data.path or "", 1
  end
  return vim.api.nvim_buf_get_name(item and item.bufnr or 0), item and item.lnum or vim.fn.line(".")
end

--- The number of the hunk at a line of the file as it is now.
local function hunk_at(file, line)
  local number = 1
  for index, hunk in ipairs(file.hunks) do
    number = hunk.line <= line + CONTEXT_LINES and index or number
  end
  return number
end

--- Each hunk's first line in the diff's new side, and its added and removed rows, which typing nearby does not alter.
local function diff_hunks(file)
  local starts, changes = {}, {}
  for row in vim.gsplit(file.view.diff, "\n") do
    local start = row:match("^@@ %S+ %+(%d+)")
    if start then
      table.insert(starts, tonumber(start))
      table.insert(changes, "")
    elseif row:find("^[-+]") then
      changes[#changes] = changes[#changes] .. row .. "\n"
    end
  end
  return starts, changes
end

--- The number that the hunk at a line of an earlier diff has now, or nil if that is in doubt.
local function hunk_as_shown(file, shown, line)
  local starts, seen = diff_hunks(shown)
  local _, now = diff_hunks(file)
  local number = 1
  for index, start in ipairs(starts) do
    number = start <= line and index or number
  end
  if vim.deep_equal(seen, now) then
    return number
  end
  local function alike(changes)
    return vim.tbl_filter(function(index)
      return changes[index] == seen[number]
    end, vim.fn.range(1, #changes))
  end
  return #alike(seen) == 1 and #alike(now) == 1 and alike(now)[1] or nil
end

--- Hunks are looked up anew, since keeping or undoing one renumbers the rest, and typing moves them.
---@param find_hunk? fun(file: table): integer? without it, the whole file is meant
local function decide(verb, path, find_hunk, on_outcome)
  fetch(false, function(changes)
    local file = file_at(changes, path)
    if not file then
      return ui.notify("This file has no changes to keep or undo. `:Loop changes` lists those that have.")
    end
    local number
    if find_hunk and #file.hunks > 0 then
      number = find_hunk(file)
      if not number then
        return ui.notify("The changes are no longer as they were shown. `:Loop diff` shows them again.")
      end
    end
    send(('/diff %s "%s" %s'):format(verb, file.view.path, number or ""), on_outcome)
  end)
end

---@param verb "keep"|"undo"
---@param scope "hunk"|"file"|"turn"
function M.decide(verb, scope)
  if scope == "turn" then
    return send("/diff " .. verb)
  end
  local path, line = place()
  local function find_hunk(file)
    return hunk_at(file, line)
  end
  decide(verb, path, scope == "hunk" and find_hunk or nil)
end

local function show(file, line)
  local path = vim.uri_to_fname(file.uri)
  local function action(verb, is_hunk)
    return function()
      local here = is_hunk and vim.fn.line(".", vim.fn.bufwinid("^loop://after$")) or nil
      local function find_hunk(latest)
        return hunk_as_shown(latest, file, here)
      end
      decide(verb, path, is_hunk and find_hunk or nil, function()
        fetch(true, function(changes)
          diff.close(M)
          local rest = is_hunk and file_at(changes, path)
          if rest then
            show(rest, here)
          end
        end)
      end)
    end
  end
  diff.open(file, {
    owner = M,
    line = line,
    hints = keys.hints(
      { "accept", "keep" },
      { "reject", "undo" },
      { "keep_hunk", "keep hunk" },
      { "undo_hunk", "undo hunk" }
    ),
    actions = {
      accept = action("keep"),
      reject = action("undo"),
      keep_hunk = action("keep", true),
      undo_hunk = action("undo", true),
    },
  })
end

--- Of that file, or the one under the cursor, or else the first that changed.
function M.diff(path)
  path = path or place()
  fetch(true, function(changes)
    local file = file_at(changes, path) or changes.files[1]
    if file and file.before and file.after then
      show(file)
    else
      ui.notify(file and summary(file) or NOTHING)
    end
  end)
end

function M.rows()
  local files = state.changes.files
  if #files == 0 then
    return {}
  end
  local count = #files + state.changes.more
  local drawn = {
    rows.BLANK,
    rows.of({ { rows.MARGIN }, { count .. (count == 1 and " file" or " files") .. " changed", "loopHeading" } }),
  }
  for _, file in ipairs(vim.list_slice(files, 1, FILES_IN_CHAT)) do
    local function open()
      M.diff(vim.uri_to_fname(file.uri))
    end
    table.insert(
      drawn,
      rows.of(rows.join({ { rows.MARGIN .. " " }, { file.view.path, "loopUrl", open } }, views.counts(file.view)))
    )
  end
  local function all(verb)
    return function()
      M.decide(verb, "turn")
    end
  end
  table.insert(
    drawn,
    rows.buttons({ { "Keep all", all("keep") }, { "Undo all", all("undo") }, { "List hunks", M.quickfix } })
  )
  return drawn
end

return M
