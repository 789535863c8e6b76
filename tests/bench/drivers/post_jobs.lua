-- For wrk: posts the payload in BENCH_PAYLOAD, and ends with one line of totals.
wrk.method = "POST"
wrk.body = os.getenv("BENCH_PAYLOAD")
wrk.headers["Content-Type"] = "application/octet-stream"

function done(summary)
  local e = summary.errors
  local errors = e.connect + e.read + e.write + e.status + e.timeout
  print(string.format("%d %d %d", summary.requests, errors, summary.duration))
end
