-- Repeats the HTTP request in the file given as the argument, and ends with a line of figures.
-- With no request() or response() defined, wrk runs no Lua while it measures.
function init(arguments)
   local file = assert(io.open(arguments[1], "rb"))
   local request = file:read("*a")
   file:close()
   wrk.format = function() return request end
end

function done(summary, latency)
   local errors = summary.errors
   print(summary.requests, summary.duration, latency:percentile(50), latency:percentile(99),
         errors.status, errors.connect + errors.read + errors.write + errors.timeout)
end
