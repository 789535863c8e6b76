-- For wrk: asks 20 ms after each answer, and ends with one line of totals.
function delay()
  return 20
end

function done(summary, latency)
  local e = summary.errors
  local errors = e.connect + e.read + e.write + e.status + e.timeout
  print(string.format("%d %d %d", summary.requests, errors, latency.max))
end
