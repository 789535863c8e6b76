drainq_proto_library(drainq_proto
  drainq/json.proto drainq/job.proto drainq/consumer.proto drainq/client.proto drainq/answers.proto)
