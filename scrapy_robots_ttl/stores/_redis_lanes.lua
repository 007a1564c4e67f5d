-- RedisHostQueue's data. Each call is one atomic step: ARGV is its name, the worker, and its
-- arguments. Times are milliseconds on Redis's clock. docs/fleet.md lists the keys.
local FORMAT, LEASE, FORGET_AFTER, PUT_OFF, ID_LENGTH = 1, 3500, 3600000, 250, 24
local MOST_PUT_OFF = 20
local stock, prefix = KEYS[1], KEYS[1] .. ':robots_ttl:'
local step, worker = ARGV[1], ARGV[2]
local time = redis.call('TIME')
local now = time[1] * 1000 + time[2] / 1000

local function on(command, key, ...)
  return redis.call(command, prefix .. key, ...)
end

local function count(key, field, change)
  if on('HINCRBY', key, field, change) <= 0 then on('HDEL', key, field) end
end

local function in_stock_queue()
  local kind = redis.call('TYPE', stock).ok
  return kind == 'zset' and redis.call('ZCARD', stock) or kind == 'list' and redis.call('LLEN', stock) or 0
end

-- A host is in 'due' exactly while it has requests and no worker holds it.
local function file(host)
  if on('EXISTS', 'holders:' .. host) == 1 or on('EXISTS', 'lane:' .. host) == 0 then
    return on('ZREM', 'due', host)
  end
  on('ZADD', 'due', math.max(now, tonumber(on('HGET', 'host:' .. host, 'not_before')) or 0), host)
end

local function grown(host, added)
  count('counts', host, added)
  count('totals', 'queued', added)
  if not on('ZSCORE', 'due', host) then file(host) end
end

local function push(host, score, member)
  on('SET', 'format', FORMAT, 'NX')
  grown(host, on('ZADD', 'lane:' .. host, score, member))
end

local function hold(host)
  on('ZADD', 'workers', now + LEASE, worker)
  on('SADD', 'holders:' .. host, worker)
  on('SADD', 'held:' .. worker, host)
  on('ZREM', 'due', host)
end

local function let_go(holder, host, wait)
  local key = 'host:' .. host
  local not_before = math.max(now + wait, tonumber(on('HGET', key, 'not_before')) or 0)
  on('HSET', key, 'not_before', string.format('%.3f', not_before))
  on('PEXPIRE', key, math.ceil(not_before - now) + FORGET_AFTER)
  on('SREM', 'holders:' .. host, holder)
  on('SREM', 'held:' .. holder, host)
  file(host)
end

-- Whatever a worker has and does not name in *keeps* goes back.
local function take_back(holder, keeps)
  local taken = on('HGETALL', 'taken:' .. holder)
  for i = 1, #taken, 2 do
    if not keeps[taken[i]] then
      push(unpack(cmsgpack.unpack(taken[i + 1])))
      count('totals', 'taken', -on('HDEL', 'taken:' .. holder, taken[i]))
    end
  end
  for _, host in ipairs(on('SMEMBERS', 'held:' .. holder)) do
    if not keeps[host] then
      let_go(holder, host, tonumber(on('HGET', 'host:' .. host, 'gap')) or 0)
    end
  end
end

local function set_of(first, last)
  local set = {}
  for i = first, last or #ARGV do set[ARGV[i]] = true end
  return set
end

local steps = {}

function steps.push() push(ARGV[3], ARGV[4], ARGV[5]) end

-- It returns whether the stock queue has requests, and the time until a host is due (-1: never).
-- With a request, also whether the worker now holds its host, the host, and the request.
-- ARGV[3]: whether the worker can load a new host's rules. Then the hosts that it is busy with.
function steps.pop()
  local busy, host, pace = set_of(4), nil, nil
  -- One more than it is busy with, and room to put off some new hosts.
  local looked_at = #ARGV - 3 + 1 + (ARGV[3] == '1' and 0 or MOST_PUT_OFF)
  for _, due in ipairs(on('ZRANGEBYSCORE', 'due', '-inf', now + 0.05, 'LIMIT', 0, looked_at)) do
    local known = due == '' and 'free' or on('HGET', 'host:' .. due, 'pace')
    if not known and ARGV[3] ~= '1' then
      on('ZADD', 'due', now + PUT_OFF, due)
    elseif not host or not busy[due] then
      host, pace = due, known
      if not busy[due] then break end
    end
  end
  local left_over = redis.call('EXISTS', stock)
  local popped = host and on('ZPOPMIN', 'lane:' .. host) or {}
  if not popped[1] then
    if host then file(host) end
    local first = on('ZRANGE', 'due', 0, 0, 'WITHSCORES')[2]
    return {left_over, first and math.max(math.ceil(first - now), 0) or -1}
  end
  on('ZADD', 'workers', now + LEASE, worker)
  on('HSET', 'taken:' .. worker, popped[1]:sub(1, ID_LENGTH), cmsgpack.pack({host, popped[2], popped[1]}))
  count('counts', host, -1)
  count('totals', 'queued', -1)
  count('totals', 'taken', 1)
  if pace == 'free' then file(host) else hold(host) end
  return {left_over, 0, pace == 'free' and 0 or 1, host, popped[1]}
end

function steps.done() count('totals', 'taken', 0 - on('HDEL', 'taken:' .. worker, ARGV[3])) end

function steps.hold()
  hold(ARGV[3])
  on('HSET', 'host:' .. ARGV[3], 'why', ARGV[4])
  on('PEXPIRE', 'host:' .. ARGV[3], math.max(on('PTTL', 'host:' .. ARGV[3]), FORGET_AFTER))
end

-- The host; how long it must rest; 'free' or why it is not; and its gap.
function steps.let_go()
  on('HSET', 'host:' .. ARGV[3], 'pace', ARGV[5], 'why', ARGV[5], 'gap', ARGV[6])
  let_go(worker, ARGV[3], tonumber(ARGV[4]))
end

function steps.alive() on('ZADD', 'workers', 'XX', now + LEASE, worker) end

-- Whether to look for dead workers; how many hosts this one holds; those; the ids that it has.
function steps.reconcile()
  for i = 5, 4 + ARGV[4] do hold(ARGV[i]) end
  take_back(worker, set_of(5))
  local has_nothing = ARGV[5] == nil
  if has_nothing then on('ZREM', 'workers', worker) else on('ZADD', 'workers', now + LEASE, worker) end
  for _, dead in ipairs(ARGV[3] == '1' and on('ZRANGEBYSCORE', 'workers', '-inf', now) or {}) do
    take_back(dead, {})
    on('ZREM', 'workers', dead)
  end
end

function steps.length()
  local totals = on('HMGET', 'totals', 'queued', 'taken')
  return (totals[1] or 0) + (totals[2] or 0) + in_stock_queue()
end

-- In fours: the data as the stock queue has it, and the host, score and id to give it.
function steps.take_over()
  local is_list = redis.call('TYPE', stock).ok == 'list'
  for i = 3, #ARGV, 4 do
    if (is_list and redis.call('LREM', stock, -1, ARGV[i]) or redis.call('ZREM', stock, ARGV[i])) == 1 then
      push(ARGV[i + 1], ARGV[i + 2], ARGV[i + 3] .. ARGV[i])
    end
  end
end

function steps.set_aside()
  count('kept', ARGV[3], on('ZADD', 'kept:' .. ARGV[3], ARGV[4], ARGV[5]))
end

-- The origin and its host.
function steps.release()
  local kept, lane = 'kept:' .. ARGV[3], 'lane:' .. ARGV[4]
  local before = on('ZCARD', lane)
  grown(ARGV[4], on('ZUNIONSTORE', lane, 2, prefix .. lane, prefix .. kept) - before)
  on('UNLINK', kept)
  on('HDEL', 'kept', ARGV[3])
end

function steps.kept() return on('HGETALL', 'kept') end

-- A page of hosts, from a cursor: each with its count, why it waits, and for how long.
function steps.census()
  local page, hosts = on('HSCAN', 'counts', ARGV[3], 'COUNT', 500), {}
  for i = 1, #page[2], 2 do
    local host = page[2][i]
    local due = on('ZSCORE', 'due', host)
    local why = on('HGET', 'host:' .. host, 'why') or 'free'
    hosts[#hosts + 1] = {host, page[2][i + 1], why, due and math.max(math.ceil(due - now), 0) or -1}
  end
  return {page[1], hosts}
end

return steps[step]()
