#include "producer/http/route.h"

namespace drainq::producer::http {

Routes releases_routes() {
  const Parameter name{"name", Kind::text, "The label. Empty for the consumers that have none",
                       "name"};
  const Parameter queue{"queue", Kind::name_or_empty, "Only on this queue", "queue"};
  return {
      {.address = "GET /v1/releases",
       .name = "listReleases",
       .summary = "List releases and their verdicts",
       .parameters = {name, queue},
       .question = "releases {}",
       .answer = wire::ReleaseReport::descriptor()},
      {.address = "POST /v1/releases/accept",
       .name = "acceptRelease",
       .summary = "Declare a release proven",
       .parameters = {required(name), queue},
       .question = "releases { overrule: VERDICT_PROVEN }",
       .answer = wire::ReleaseReport::descriptor(),
       .codes = {Code::not_found}},
      {.address = "POST /v1/releases/reject",
       .name = "rejectRelease",
       .summary = "Declare a release rejected",
       .parameters = {required(name), queue},
       .question = "releases { overrule: VERDICT_REJECTED }",
       .answer = wire::ReleaseReport::descriptor(),
       .codes = {Code::not_found}},
  };
}

}  // namespace drainq::producer::http
