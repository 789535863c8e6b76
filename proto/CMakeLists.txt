drainq_proto_library(drainq_proto drainq/job.proto drainq/consumer.proto drainq/client.proto)
