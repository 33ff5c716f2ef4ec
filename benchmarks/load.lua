-- Sends the raw requests of a file in turn, and ends with one line of JSON.
-- LOAD_FILE holds them, each followed by a zero byte. LOAD_PAUSE_MS is a connection's mean pause.
local requests, turn = {}, 0
local pause = tonumber(os.getenv("LOAD_PAUSE_MS"))

function init()
  for raw in io.open(os.getenv("LOAD_FILE"), "rb"):read("*a"):gmatch("(%Z+)%z") do
    requests[#requests + 1] = raw
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

if pause > 0 then
  function delay()
    return math.floor(0.5 - pause * math.log(1 - math.random()))
  end
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    "[%d, %d, %d, %d, %d]", summary.requests, summary.duration, latency:percentile(50),
    latency:percentile(99),
    errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
