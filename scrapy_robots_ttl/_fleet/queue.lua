-- RedisHostQueue's data. Each call runs one of the `steps` below, atomically.
-- KEYS[1] is the key of scrapy-redis's own queue. ARGV is the step, the worker, and the step's
-- arguments. Times are milliseconds on Redis's clock.
--
-- A host is a name that one pace is kept under, and has one or more origins. A request is stored
-- as a member, `id:key:data`. Ids rise with time. The key is empty unless the request is or was
-- kept; equal requests have the same one, and it starts with `s` for a start request.
--
-- The requests:
--   lane:<origin>                 members, scored by negated priority
--   kept:<origin>                 the same for kept ones. `kept:<origin> starts` has the start requests
--   taken:<worker>                by id, each member that a worker has popped, until its results are safe
--   deaths                        by id, how many workers have died while they had the request
-- The index, which `repair` can rebuild from them:
--   hosts            the host of each origin that has a lane
--   origins:<host>   its origins that have requests and are not held, in the order of their next
--   due              when each host that has such origins, and is not held, is next due
--   counts, kept     the length of each lane, and of each set of kept requests
-- The workers:
--   workers          until when each counts as alive
--   pushes           how many each has made, plus one. A smaller number means that data is lost
--   unstored         how many new requests each has in memory, because Redis is full
--   held:<worker>    the hosts and origins that it holds; no one pops from those
--   holders:<name>   the workers that hold a host or origin, in the order of their coming
--   host:<name>      its `pace`, `gap` and `not_before`, and `why` it waits
-- Equal kept requests:
--   keys:<origin>    the keys of those that are stored
--   popped           when each kept start request was last popped, by key

local FORMAT = 3
local ID_LENGTH = 24
local ALIVE_FOR = 3500 -- after each sign of life
local FORGET_HOST_AFTER = 3600 * 1000
local FORGET_POPPED_AFTER = 24 * 3600 * 1000
-- A worker that cannot load more rules now puts off the hosts that would need some.
local PUT_OFF_FOR, MOST_PUT_OFF = 250, 20
local PACE_STANDS_FOR = 60 * 1000
local NO_ORIGIN, STARTS = '(no origin)', ' starts'
-- Fields that are no origin or worker. WHOLE is in `counts`, `kept` and `workers`, so that
-- its absence shows that Redis has evicted the key.
local TOTAL, WHOLE = '#total', '#whole'

local stock_key = KEYS[1]
local step, worker = ARGV[1], ARGV[2]
local time = redis.call('TIME')
local now = time[1] * 1000 + time[2] / 1000

-- `format` and `host:<name>` are where format 1 had them. Every other key starts with `v2:`.
local function call_v1(command, key, ...)
  return redis.call(command, stock_key .. ':robots_ttl:' .. key, ...)
end

local function full_key(key)
  return stock_key .. ':robots_ttl:v2:' .. key
end

local function call(command, key, ...)
  return redis.call(command, full_key(key), ...)
end

local function host_number(host, field)
  return tonumber(call_v1('HGET', 'host:' .. host, field)) or 0
end

-- The step's arguments from that position on.
local function set_of_arguments(first)
  local set = {}
  for i = first + 2, #ARGV do set[ARGV[i]] = true end
  return set
end

-- The index ---------------------------------------------------------------------------------------

local function mark_whole()
  call('HSET', 'counts', WHOLE, 1)
  call('HSET', 'kept', WHOLE, 1)
  call('ZADD', 'workers', '+inf', WHOLE)
end

local function is_index_evicted()
  if tonumber(call_v1('GET', 'format')) ~= FORMAT then return false end
  return call('HEXISTS', 'counts', WHOLE) == 0
    or call('HEXISTS', 'kept', WHOLE) == 0
    or not call('ZSCORE', 'workers', WHOLE)
end

-- Also true of a queue that is new, or has been flushed.
local function needs_rebuild()
  return not call_v1('GET', 'format')
    or call('HGET', 'counts', WHOLE) == 'not yet'
    or is_index_evicted()
end

local function count_of(key, origin)
  return tonumber(call('HGET', key, origin)) or 0
end

local function set_count(key, origin, count)
  if count > 0 then call('HSET', key, origin, count) else call('HDEL', key, origin) end
end

local function add_to_count(origin, change)
  local before = count_of('counts', origin)
  local after = math.max(before + change, 0)
  if after ~= before then
    set_count('counts', origin, after)
    call('HINCRBY', 'counts', TOTAL, after - before)
  end
end

local function host_of(origin)
  return call('HGET', 'hosts', origin) or origin
end

local function is_held(name)
  return call('EXISTS', 'holders:' .. name) == 1
end

-- A lane's entry in `origins:<host>`, and its score; nothing if the lane is empty. The id of its
-- next request goes first, so that a host's requests of one priority leave in order of arrival.
local function entry_of(origin)
  local head = call('ZRANGE', 'lane:' .. origin, 0, 0, 'WITHSCORES')
  if head[1] then return head[1]:sub(1, ID_LENGTH) .. origin, head[2] end
end

-- Put the host in `due`, or take it out. If it is there, it keeps its place.
local function update_due(host)
  if is_held(host) or call('EXISTS', 'origins:' .. host) == 0 then
    call('ZREM', 'due', host)
  elseif not call('ZSCORE', 'due', host) then
    call('ZADD', 'due', math.max(now, host_number(host, 'not_before')), host)
  end
end

local function rest_until(host, moment)
  local not_before = math.max(moment, host_number(host, 'not_before'))
  call_v1('HSET', 'host:' .. host, 'not_before', string.format('%.3f', not_before))
  call_v1('PEXPIRE', 'host:' .. host, math.ceil(not_before - now) + FORGET_HOST_AFTER)
  call('ZREM', 'due', host)
  update_due(host)
end

-- Run `change`, which alters the origin's lane or who holds it, and index the origin under `host`.
local function reindex(origin, host, change)
  local old_host, old_entry = host_of(origin), entry_of(origin)
  if old_entry then call('ZREM', 'origins:' .. old_host, old_entry) end
  change()
  local entry, score = entry_of(origin)
  if entry then call('HSET', 'hosts', origin, host) else call('HDEL', 'hosts', origin) end
  if entry and not is_held(origin) then call('ZADD', 'origins:' .. host, score, entry) end
  if old_entry and old_host ~= host then
    -- Hosts are grouped differently now. The new host owes the rest that the old one did.
    update_due(old_host)
    rest_until(host, math.max(now, host_number(old_host, 'not_before')))
  end
  update_due(host)
end

-- Requests ----------------------------------------------------------------------------------------

local function key_of(member)
  return member:match('^%x+:(%w*):')
end

local function add_to_lane(origin, host, score, member)
  if key_of(member) ~= '' then call('SADD', 'keys:' .. origin, key_of(member)) end
  reindex(origin, host, function()
    add_to_count(origin, call('ZADD', 'lane:' .. origin, score, member))
  end)
end

-- Add it to `kept:<name>`. Returns 0, or 1 if an equal request is stored already.
local function set_aside(origin, name, score, member)
  local key = key_of(member)
  if key ~= '' and call('SADD', 'keys:' .. origin, key) == 0 then return 1 end
  call('HINCRBY', 'kept', name, call('ZADD', 'kept:' .. name, score, member))
  return 0
end

local function take(origin, host)
  local member, score
  reindex(origin, host, function()
    member, score = unpack(call('ZPOPMIN', 'lane:' .. origin))
  end)
  add_to_count(origin, -1)
  call('ZADD', 'workers', now + ALIVE_FOR, worker)
  local id, key = member:sub(1, ID_LENGTH), key_of(member)
  call('HSET', 'taken:' .. worker, id, cmsgpack.pack({origin, host, score, member}))
  if key ~= '' then call('SREM', 'keys:' .. origin, key) end
  if key:sub(1, 1) == 's' then
    call('ZREMRANGEBYSCORE', 'popped', '-inf', now - FORGET_POPPED_AFTER)
    call('ZADD', 'popped', now, key)
    call('PEXPIRE', 'popped', FORGET_POPPED_AFTER)
  end
  return member
end

local function put_back(holder, id, new_host)
  local packed = call('HGET', 'taken:' .. holder, id)
  if not packed then return end
  local origin, host, score, member = unpack(cmsgpack.unpack(packed))
  add_to_lane(origin, new_host or host, score, member)
  call('HDEL', 'taken:' .. holder, id)
end

-- Holding -----------------------------------------------------------------------------------------

local function change_holders(name, change)
  if name:find('^https?://') then
    reindex(name, host_of(name), change)
  else
    change()
    update_due(name)
  end
end

local function hold(name)
  call('ZADD', 'workers', now + ALIVE_FOR, worker)
  call('SADD', 'held:' .. worker, name)
  if not call('ZSCORE', 'holders:' .. name, worker) then
    change_holders(name, function() call('ZADD', 'holders:' .. name, now, worker) end)
  end
end

local function let_go(holder, name)
  call('SREM', 'held:' .. holder, name)
  change_holders(name, function() call('ZREM', 'holders:' .. name, holder) end)
end

-- For a holder that has not said when the host is due again. It may have just sent a request.
local function let_go_after_gap(holder, name)
  let_go(holder, name)
  local gap = host_number(name, 'gap')
  if gap > 0 then rest_until(name, now + gap) end
end

-- Every request and name that the holder has, except those in `still_has`.
local function take_back(holder, still_has)
  for _, id in ipairs(call('HKEYS', 'taken:' .. holder)) do
    if not still_has[id] then put_back(holder, id) end
  end
  for _, name in ipairs(call('SMEMBERS', 'held:' .. holder)) do
    if not still_has[name] then let_go_after_gap(holder, name) end
  end
end

local function remove_worker(name)
  take_back(name, {})
  call('ZREM', 'workers', name)
  call('HDEL', 'unstored', name)
end

-- Popping -----------------------------------------------------------------------------------------

-- 'free' if the host's requests may go side by side, another word if not, false if no one knows.
local function pace_of(host)
  if host == NO_ORIGIN then return 'free' end
  return call_v1('HGET', 'host:' .. host, 'pace')
end

-- The host that has been due longest, if possible one that the worker is not busy with.
local function choose_host(can_load_rules, busy, busy_count)
  local limit = busy_count + 1
  if not can_load_rules then limit = limit + MOST_PUT_OFF end
  local first_busy
  -- The margin covers the rounding of a score.
  for _, host in ipairs(call('ZRANGEBYSCORE', 'due', '-inf', now + 0.05, 'LIMIT', 0, limit)) do
    if not can_load_rules and not pace_of(host) then
      call('ZADD', 'due', now + PUT_OFF_FOR, host)
    elseif not busy[host] then
      return host
    else
      first_busy = first_busy or host
    end
  end
  return first_busy
end

-- The host's next origin, and the id of its next request.
-- Nothing if the index is wrong, and the wrong entry is removed.
local function next_origin(host)
  local entry = call('ZRANGE', 'origins:' .. host, 0, 0)[1]
  if entry then
    local origin = entry:sub(ID_LENGTH + 1)
    if entry == entry_of(origin) and host == host_of(origin) then
      return origin, entry:sub(1, ID_LENGTH)
    end
    call('ZREM', 'origins:' .. host, entry)
  end
  update_due(host)
end

-- -1 if there is no such time.
local function time_until(moment)
  if not moment then return -1 end
  return math.max(math.ceil(moment - now), 0)
end

-- The requests that are queued, also under the stock key, and those that any worker has taken.
local function length()
  local total, kind = count_of('counts', TOTAL), redis.call('TYPE', stock_key).ok
  if kind == 'zset' then total = total + redis.call('ZCARD', stock_key) end
  if kind == 'list' then total = total + redis.call('LLEN', stock_key) end
  for _, name in ipairs(call('ZRANGE', 'workers', 0, -1)) do
    total = total + call('HLEN', 'taken:' .. name)
  end
  return total
end

-- From the reply to HGETALL or HSCAN, each name with its count.
local function rows_of(fields)
  local rows = {}
  for i = 1, #fields, 2 do
    if fields[i]:sub(1, 1) ~= '#' then rows[#rows + 1] = {fields[i], tonumber(fields[i + 1])} end
  end
  return rows
end

local function has_lost_data(confirmed_pushes)
  return count_of('pushes', worker) <= tonumber(confirmed_pushes)
end

-- The steps ---------------------------------------------------------------------------------------

local steps = {}

-- Returns whether to rebuild.
function steps.join()
  call('HSET', 'pushes', worker, 1)
  return needs_rebuild()
end

function steps.leave()
  remove_worker(worker)
  call('HDEL', 'pushes', worker)
end

-- Returns 1 if the request is dropped for an equal kept one. `source` is 'first start' if the
-- worker's start() yields it for the first time, 'start' if again, and otherwise empty.
-- A fingerprint goes into the duplicates filter, whose key is `seen_key`.
function steps.push(origin, host, score, id, key, data, source, worker_age, seen_key, fingerprint)
  call('HINCRBY', 'pushes', worker, 1)
  if fingerprint ~= '' and redis.call('SADD', seen_key, fingerprint) == 0 then return 0 end
  if key ~= '' and call('SISMEMBER', 'keys:' .. origin, key) == 1 then return 1 end
  local popped_at = key ~= '' and tonumber(call('ZSCORE', 'popped', key))
  if popped_at and source == 'first start' and popped_at >= now - worker_age then return 1 end
  -- A kept request that comes back, to be retried or at a stop, keeps its key.
  if not popped_at or source ~= '' then key = '' end
  add_to_lane(origin, host, score, id .. ':' .. key .. ':' .. data)
  return 0
end

-- The same, even if Redis is full.
steps.force_push = steps.push

-- Further arguments are the hosts that the worker is busy with. Returns whether the stock queue
-- has requests, and the time until a host is due. With a request it also returns whether the
-- worker now holds the host, the request's deaths, the host, the origin and the member.
-- If the next request has `unwanted_deaths`, the worker gets nothing.
function steps.pop(can_load_rules, unwanted_deaths)
  local has_stock = redis.call('EXISTS', stock_key)
  local host = choose_host(can_load_rules == '1', set_of_arguments(3), #ARGV - 4)
  local origin, id
  if host then origin, id = next_origin(host) end
  if not origin then
    return {has_stock, time_until(call('ZRANGE', 'due', 0, 0, 'WITHSCORES')[2])}
  end
  local deaths = count_of('deaths', id)
  if deaths == tonumber(unwanted_deaths) then return {has_stock, -1} end
  call('ZREM', 'due', host) -- it goes behind the other hosts
  local member = take(origin, host)
  if pace_of(host) == 'free' then return {has_stock, 0, 0, deaths, host, origin, member} end
  hold(host)
  return {has_stock, 0, 1, deaths, host, origin, member}
end

-- The arguments are the ids of requests whose results are safe.
function steps.done()
  for id in pairs(set_of_arguments(1)) do
    call('HDEL', 'taken:' .. worker, id)
    call('HDEL', 'deaths', id)
  end
end

-- Undo a pop, because the worker paces the request's origin under another name.
function steps.regroup(id, old_host, new_host)
  put_back(worker, id, new_host)
  let_go(worker, old_host)
end

-- Returns the time until the host is due, or -1 while another worker has held it for longer.
function steps.hold(name, why)
  hold(name)
  local key = 'host:' .. name
  call_v1('HSET', key, 'why', why)
  call_v1('PEXPIRE', key, math.max(call_v1('PTTL', key), FORGET_HOST_AFTER))
  if call('ZRANGE', 'holders:' .. name, 0, 0)[1] ~= worker then return -1 end
  return time_until(host_number(name, 'not_before'))
end

-- For an origin, and for a host of whose pace the worker knows nothing.
function steps.let_go(name)
  let_go(worker, name)
end

-- Let go of a host, which is due again after `rest`. `origin` is the one last popped, if any.
function steps.set_pace(host, rest, pace, gap, origin)
  local key = 'host:' .. host
  local old = {}
  old.pace, old.gap, old.worker, old.origin, old.at =
    unpack(call_v1('HMGET', key, 'pace', 'gap', 'paced_by', 'paced_for', 'paced_at'))
  -- Another worker may have read a longer delay in another origin's robots.txt.
  local is_stricter = old.pace == 'pace' and tonumber(old.gap) > tonumber(gap)
  local is_from_elsewhere = old.at and old.worker ~= worker and old.origin ~= origin
  if is_stricter and is_from_elsewhere and now < old.at + old.gap + PACE_STANDS_FOR then
    rest = math.max(rest, old.gap)
  else
    call_v1('HSET', key, 'pace', pace, 'why', pace, 'gap', gap)
    call_v1('HSET', key, 'paced_by', worker, 'paced_for', origin, 'paced_at', now)
  end
  let_go(worker, host)
  rest_until(host, now + rest)
end

function steps.alive()
  call('ZADD', 'workers', 'XX', now + ALIVE_FOR, worker)
end

-- Further arguments are the names that the worker holds, then the ids that it has. Whatever else
-- Redis has for it goes back, as after a pop whose reply was lost.
-- Returns whether data is lost, whether to rebuild, and the queue's length.
function steps.reconcile(confirmed_pushes, unstored, held_count)
  for i = 6, 5 + held_count do hold(ARGV[i]) end
  take_back(worker, set_of_arguments(4))
  call('ZADD', 'workers', now + ALIVE_FOR, worker)
  set_count('unstored', worker, tonumber(unstored))
  return {has_lost_data(confirmed_pushes), needs_rebuild(), length()}
end

-- Put back what dead workers had. Returns how many requests that was, and how many others died
-- with them.
function steps.reap()
  local returned, lost = 0, 0
  for _, dead in ipairs(call('ZRANGEBYSCORE', 'workers', '-inf', now)) do
    for _, id in ipairs(call('HKEYS', 'taken:' .. dead)) do
      call('HINCRBY', 'deaths', id, 1)
      returned = returned + 1
    end
    lost = lost + count_of('unstored', dead)
    remove_worker(dead)
  end
  return {returned, lost}
end

-- Never 0 while what Redis says cannot be trusted.
function steps.length(confirmed_pushes)
  local total = length()
  if total == 0 and (has_lost_data(confirmed_pushes) or needs_rebuild()) then return 1 end
  return total
end

steps.set_aside = set_aside

-- Move `kept:<name>` to the origin's lane. Returns how many requests that was.
function steps.release(origin, name, host)
  local kept, lane = 'kept:' .. name, 'lane:' .. origin
  local counted, stored = count_of('kept', name), call('ZCARD', kept)
  if counted + stored == 0 then return 0 end
  reindex(origin, host, function()
    call('ZUNIONSTORE', lane, 2, full_key(lane), full_key(kept))
  end)
  -- If Redis has evicted them, the lane's count is now too high, and `repair` reports the loss.
  add_to_count(origin, math.max(counted, stored))
  if counted > stored then call('UNLINK', 'keys:' .. origin) end
  call('UNLINK', kept)
  call('HDEL', 'kept', name)
  return stored
end

-- The arguments are origins. Returns those with requests that are queued, or that a worker has.
function steps.with_requests()
  local is_taken, found = {}, {}
  for _, name in ipairs(call('ZRANGE', 'workers', 0, -1)) do
    for _, packed in ipairs(call('HVALS', 'taken:' .. name)) do
      is_taken[cmsgpack.unpack(packed)[1]] = true
    end
  end
  for origin in pairs(set_of_arguments(1)) do
    if is_taken[origin] or count_of('counts', origin) > 0 then found[#found + 1] = origin end
  end
  return found
end

-- The name and length of each set of kept requests.
function steps.kept()
  return rows_of(call('HGETALL', 'kept'))
end

-- A page of origins, from a cursor: each with its count, why it waits, and for how long.
function steps.queued(cursor, page_size)
  local next_cursor, fields = unpack(call('HSCAN', 'counts', cursor, 'COUNT', page_size))
  local rows = rows_of(fields)
  for _, row in ipairs(rows) do
    local name = is_held(row[1]) and row[1] or host_of(row[1])
    row[3] = call_v1('HGET', 'host:' .. name, 'why') or 'free'
    row[4] = time_until(call('ZSCORE', 'due', name))
  end
  return {next_cursor, rows}
end

-- Taking requests over ----------------------------------------------------------------------------

-- From the stock queue, or from a key of format 1. Further arguments come in fives: the member
-- there, and the origin, host, score and member to store it as. Only a kept one has a key.
function steps.take_over(old_key)
  local is_list = redis.call('TYPE', old_key).ok == 'list'
  for i = 4, #ARGV, 5 do
    local origin, host, score, member = unpack(ARGV, i + 1, i + 4)
    local removed = is_list and redis.call('LREM', old_key, -1, ARGV[i])
      or redis.call('ZREM', old_key, ARGV[i])
    if removed == 1 and key_of(member) ~= '' then
      set_aside(origin, origin, score, member)
    elseif removed == 1 then
      add_to_lane(origin, host, score, member)
    end
  end
end

-- What a worker of format 1 had taken goes to a lane of format 1 that has no host.
function steps.reap_format_1(name)
  for _, packed in ipairs(call_v1('HVALS', 'taken:' .. name)) do
    local _, score, member = unpack(cmsgpack.unpack(packed))
    call_v1('ZADD', 'lane:', score, member)
  end
  call_v1('DEL', 'taken:' .. name)
end

-- Repairing ---------------------------------------------------------------------------------------

local function drop_unknown_holders(name)
  for _, holder in ipairs(call('ZRANGE', 'holders:' .. name, 0, -1)) do
    if not call('ZSCORE', 'workers', holder) then let_go_after_gap(holder, name) end
  end
end

local function is_indexed(origin)
  local entry, host = entry_of(origin), host_of(origin)
  if not entry or is_held(origin) then return true end
  if not call('ZSCORE', 'origins:' .. host, entry) then return false end
  return is_held(host) or call('ZSCORE', 'due', host)
end

-- Returns by how much the count of `kept:<name>` was too high.
local function recount_kept(name)
  local counted, stored = count_of('kept', name), call('ZCARD', 'kept:' .. name)
  set_count('kept', name, stored)
  return counted - stored
end

-- The arguments come in pairs of an origin and its host. Returns each origin whose index was
-- wrong, with how many of its requests are lost.
function steps.repair()
  local damaged = {}
  for i = 3, #ARGV, 2 do
    local origin, host = ARGV[i], ARGV[i + 1]
    local missing = count_of('counts', origin) - call('ZCARD', 'lane:' .. origin)
    local missing_kept = recount_kept(origin) + recount_kept(origin .. STARTS)
    drop_unknown_holders(origin)
    drop_unknown_holders(host_of(origin))
    if missing ~= 0 or missing_kept ~= 0 or not is_indexed(origin) then
      local lost = math.max(missing, 0) + math.max(missing_kept, 0)
      damaged[#damaged + 1] = {origin, lost}
      add_to_count(origin, -missing)
      if lost > 0 then call('UNLINK', 'keys:' .. origin) end
      reindex(origin, host, function() end)
    end
  end
  return damaged
end

-- Until `end_rebuild`, every worker sees that one is needed, so a kill cannot leave half of it.
-- Returns whether the cause is an eviction.
function steps.begin_rebuild()
  local is_evicted = is_index_evicted()
  call_v1('SET', 'format', FORMAT)
  mark_whole()
  call('HSET', 'counts', WHOLE, 'not yet')
  return is_evicted
end

-- The arguments are the workers that have requests or hold names. Dead ones will be reaped.
function steps.add_workers()
  for name in pairs(set_of_arguments(1)) do call('ZADD', 'workers', 'NX', now + ALIVE_FOR, name) end
end

steps.end_rebuild = mark_whole

-- At maxmemory Redis refuses a script whose first write could take memory, but lets one that has
-- begun to write go on. Only a push is to be refused: the other steps are how the queue drains.
if step ~= 'push' then call('DEL', 'nothing') end
-- Lua's stack would not hold the longest lists of arguments. Their steps read ARGV.
return steps[step](unpack(ARGV, 3, math.min(#ARGV, 12)))
