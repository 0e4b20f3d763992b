--- The connection to `loop lsp`.
local config = require("loop.config")
local saving = require("loop.saving")
local ui = require("loop.ui")

local M = {}

local client ---@type vim.lsp.Client?

--- JSON's null is a true value in Lua. In a list it stays, since nil would end the list.
local function without_nulls(value)
  if type(value) == "table" then
    for key, item in pairs(value) do
      if item == vim.NIL and type(key) == "string" then
        value[key] = nil
      else
        without_nulls(item)
      end
    end
  end
  return value
end

--- The project's folder: Neovim's own, whatever `:lcd` and `:tcd` say.
function M.folder()
  return vim.fn.getcwd(-1, -1)
end

function M.get()
  return client
end

--- A hidden buffer that only a tool has loaded is left out, and so is one whose file is gone: there the disk is right.
local function is_document(buf)
  local name, options = vim.api.nvim_buf_get_name(buf), vim.bo[buf]
  if options.buftype ~= "" or options.binary or name == "" or name:find("^%a[%w+.-]+://") then
    return false
  end
  local stat = vim.uv.fs_stat(name)
  local is_new = not stat and ui.is_empty(buf)
  return options.modified or options.buflisted and (is_new or stat ~= nil and stat.type == "file")
end

local function share(buf)
  if not (client and ui.is_loaded(buf)) then
    return
  elseif is_document(buf) then
    vim.lsp.buf_attach_client(buf, client.id)
    saving.follow(buf)
  elseif client.attached_buffers[buf] then
    vim.lsp.buf_detach_client(buf, client.id)
  end
end

--- Sends the changes that Neovim is holding back. A request does so for one buffer, any notification for all.
function M.flush()
  if client then
    client:notify("$/setTrace", { value = "off" })
  end
end

function M.share_buffers()
  vim.tbl_map(share, vim.api.nvim_list_bufs())
  M.flush()
end

local function watch_buffers()
  local group = vim.api.nvim_create_augroup("loop.client", {})
  vim.api.nvim_create_autocmd({ "BufReadPost", "BufNewFile", "BufEnter", "BufFilePost", "BufModifiedSet" }, {
    group = group,
    callback = vim.schedule_wrap(function(event)
      share(event.buf)
    end),
  })
  vim.api.nvim_create_autocmd("BufFilePre", {
    group = group,
    callback = function(event)
      if client and client.attached_buffers[event.buf] then
        vim.lsp.buf_detach_client(event.buf, client.id)
      end
    end,
  })
  vim.api.nvim_create_autocmd({ "BufReadPost", "BufWritePost" }, {
    group = group,
    callback = vim.schedule_wrap(function(event)
      saving.note_in_step(event.buf)
    end),
  })
  vim.api.nvim_create_autocmd({ "BufUnload", "BufFilePre" }, {
    group = group,
    callback = function(event)
      saving.forget(event.buf)
    end,
  })
  -- Neovim keeps a buffer's version when it reloads it, and an edit meant for the old text would pass for fresh.
  vim.api.nvim_create_autocmd("BufReadPost", {
    group = group,
    callback = function(event)
      vim.lsp.util.buf_versions[event.buf] = vim.lsp.util.buf_versions[event.buf] + 1
    end,
  })
end

--- A handler of a request runs in a coroutine, and may yield until it has its answer.
---@param handlers table<string, fun(params: table): any>
---@param on_ready fun()
---@param on_crash fun()
---@return string? problem
function M.start(handlers, on_ready, on_crash)
  local cmd = config.options.cmd
  if vim.fn.executable(cmd[1]) == 0 then
    return ("`%s` was not found. In loop's repository run `uv tool install .`, or set `cmd` in setup()."):format(cmd[1])
  end
  local id = vim.lsp.start({
    name = "loop",
    cmd = cmd,
    root_dir = M.folder(),
    capabilities = { general = { positionEncodings = { "utf-8" } } },
    init_options = { editor = true, hotkeys = require("loop.keys").described() },
    -- Neovim's incremental changes take every buffer to end in a newline.
    flags = { allow_incremental_sync = false },
    handlers = vim.tbl_map(function(handle)
      return function(_, params, origin)
        if not client or origin.client_id ~= client.id then
          return nil, vim.lsp.rpc.rpc_response_error(vim.lsp.protocol.ErrorCodes.RequestFailed, "The editor has left.")
        end
        return vim.F.if_nil(handle(without_nulls(params)), vim.NIL)
      end
    end, handlers),
    on_init = vim.schedule_wrap(function()
      M.share_buffers()
      on_ready()
    end),
    on_exit = vim.schedule_wrap(function(_, _, exited)
      if client and client.id == exited and vim.v.exiting == vim.NIL then
        client = nil
        on_crash()
      end
    end),
  }, {
    attach = false,
    reuse_client = function()
      return false
    end,
  })
  client = id and vim.lsp.get_client_by_id(id)
  watch_buffers()
  return not client and "The server did not start. See `:checkhealth loop`." or nil
end

function M.stop()
  if client then
    client:stop()
    client = nil
  end
end

---@param on_result? fun(result: any)
---@param on_error? fun(message: string)
function M.request(method, params, on_result, on_error)
  local asked = client
  if not asked then
    return
  end
  asked:request(method, params, function(problem, result)
    if asked ~= client then
      return
    elseif problem then
      (on_error or ui.notify)(problem.message)
    elseif on_result then
      on_result(without_nulls(result))
    end
  end)
end

return M
