-- For wrk: posts the payload in BENCH_PAYLOAD, each time with a new random key, and ends with one
-- line of totals.
local before, after

function init()
  math.randomseed(tonumber(os.getenv("BENCH_SEED")))  -- Or every run would send the same keys.
  local headers = {["Content-Type"] = "application/octet-stream", ["Idempotency-Key"] = "<key>"}
  before, after = wrk.format("POST", nil, headers, os.getenv("BENCH_PAYLOAD")):match("(.*)<key>(.*)")
end

function request()
  return string.format("%s%08x%08x%s", before, math.random(2^31), math.random(2^31), after)
end

function done(summary, latency)
  local e = summary.errors
  local errors = e.connect + e.read + e.write + e.status + e.timeout
  print(string.format("%d %d %d %d %d", summary.requests, errors, summary.duration,
                      latency:percentile(99), latency.max))
end
