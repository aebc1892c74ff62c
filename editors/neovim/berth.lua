-- This checkout's ports in Neovim's statusline: `web:11000 api:11001(conflict)`.
-- Save as ~/.config/nvim/lua/berth.lua. Needs Neovim 0.7 or later, and nothing else.
local uv = vim.uv or vim.loop
local socket = (vim.env.BERTH_STATE_DIR or vim.env.HOME .. "/.local/state/berth") .. "/berthd.sock"

---@class Berth
---@field ports table[] The port records of the last report.
---@field etag string?
---@field status integer? The HTTP status of the last poll; nil while the daemon is away.
local M = { ports = {} }

---@param response string
local function accept(response)
  local head, body = response:match("^(.-)\r\n\r\n(.*)$")
  M.status = head and tonumber(head:match("^%S+ (%d+)"))
  if M.status == 304 then return end
  local ok, report = pcall(vim.json.decode, body)
  if M.status == 200 and ok then
    M.ports, M.etag = report.ports, head:match("\r\netag: ([^\r]+)")
  else
    M.ports, M.etag = {}, nil
  end
  vim.cmd("redrawstatus!")
end

local function poll()
  local pipe, chunks = uv.new_pipe(), {}
  local function finish()
    pipe:close()
    vim.schedule(function()
      vim.defer_fn(poll, 1000)
      accept(table.concat(chunks))
    end)
  end
  pipe:connect(socket, function(failure)
    if failure then return finish() end
    local condition = M.etag and "If-None-Match: " .. M.etag .. "\r\n" or ""
    pipe:write("GET /v1/report HTTP/1.1\r\nHost: berthd\r\nConnection: close\r\n" .. condition .. "\r\n")
    pipe:read_start(function(_, chunk)
      if chunk then table.insert(chunks, chunk) else finish() end
    end)
  end)
end

---@return string
function M.statusline()
  -- Worktrees may lie inside the main checkout, so the nearest `.git` decides.
  local root = vim.fn.getcwd()
  while root ~= "/" and not uv.fs_stat(root .. "/.git") do
    root = vim.fn.fnamemodify(root, ":h")
  end
  local in_words = { orphan = "checkout gone", squatter = "wrong checkout", overstay = "overdue", drift = "mismatch" }
  local parts = {}
  for _, it in ipairs(M.ports) do
    if it.checkout == root then
      local role = it.role ~= vim.NIL and it.role .. ":" or ""
      table.insert(parts, role .. it.port .. (it.state == "ok" and "" or "(" .. (in_words[it.state] or it.state) .. ")"))
    end
  end
  return table.concat(parts, " ")
end

poll()
return M
