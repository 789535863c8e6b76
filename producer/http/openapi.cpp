#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <google/protobuf/descriptor.pb.h>
#include <spdlog/fmt/fmt.h>

#include <array>
#include <map>
#include <set>
#include <utility>

#include "producer/format/job_options.h"
#include "producer/format/json_object.h"
#include "producer/http/assets.h"
#include "producer/http/route.h"

namespace drainq::producer::http {
namespace {

using format::JsonMember;
using format::JsonObject;

constexpr auto error_meanings = std::to_array<std::pair<Code, std::string_view>>({
    {Code::bad_request, "The request is wrong, or comes from another site's page."},
    {Code::unauthorized, "The token is missing, wrong or revoked."},
    {Code::forbidden, "The token lacks the role or the queue, or the user is not admitted."},
    {Code::not_found, "Something that the request names does not exist."},
    {Code::conflict, "A name is in use, a deletion is under way, or the change is not possible."},
    {Code::too_large, "The body or the headers are past their limit."},
    {Code::unavailable, "The producer is stopping, a standby or busy, or its store is failing."},
});

std::string typed(std::string_view type, std::string_view more = {}) {
  return fmt::format(R"({{"type":"{}"{}{}}})", type, more.empty() ? "" : ",", more);
}

std::string array_of(const std::string& item) { return typed("array", R"("items":)" + item); }

std::string any_of(std::string_view first, std::string_view second) {
  return fmt::format(R"({{"anyOf":[{},{}]}})", first, second);
}

std::string one_of(const auto& words) {
  std::set<std::string_view> distinct{words.begin(), words.end()};
  distinct.erase("");
  return typed("string", fmt::format(R"("enum":["{}"])", fmt::join(distinct, R"(",")")));
}

std::string described(std::string schema, std::string_view description) {
  if (description.empty()) return schema;
  schema.pop_back();
  append_json_string(schema += R"(,"description":)", description);
  return schema + '}';
}

std::string schema_of(const Parameter& parameter) {
  if (!parameter.words.empty()) return one_of(parameter.words);
  static const std::map<Kind, std::string> schemas{
      {Kind::key, typed("string", R"("minLength":1)")},
      {Kind::name, typed("string", R"("pattern":"^[A-Za-z0-9._-]{1,128}$")")},
      {Kind::flag, typed("boolean", R"("default":false)")},
      {Kind::number, typed("integer", R"("format":"int64")")},
      {Kind::page_size, typed("integer", R"("minimum":1,"maximum":1000)")},
      {Kind::duration, described(typed("string", R"("examples":["500ms","30s","5m","2h","7d"])"),
                                 "A duration. A bare number is seconds.")},
      {Kind::time, typed("string", R"("format":"date-time")")},
      {Kind::moment, typed("string", R"("examples":["2030-01-31T12:00:00Z","2030-01-31","2h"])")},
      {Kind::list, described(typed("string"), "One or more, separated by commas.")},
      {Kind::object, typed("object", R"("additionalProperties":{"type":"string"})")},
  };
  return schemas.contains(parameter.kind) ? schemas.at(parameter.kind) : typed("string");
}

void append_parameter(std::string& out, const Parameter& parameter) {
  JsonObject object{out};
  object.text("name", parameter.name);
  object.text("in", parameter.in);
  if (parameter.required) object.value("required", true);
  object.bytes_if_any("description", parameter.help);
  if (parameter.kind == Kind::object) {
    object.key("content") += R"({"application/json":{"schema":)" + schema_of(parameter) + "}}";
  } else {
    object.key("schema") += schema_of(parameter);
  }
}

std::string object_of(const std::map<std::string, std::string>& members) {
  std::string out;
  {
    JsonObject object{out};
    for (const auto& [name, value] : members) object.key(name) += value;
  }
  return out;
}

// The schema of an object, a property at a time.
class Properties {
 public:
  void add(const std::string& name, std::string schema, bool always) {
    if (schemas_.emplace(name, std::move(schema)).second && always)
      required_.push_back('"' + name + '"');
  }

  void add_bytes(const std::string& name, std::string_view description) {
    add(name, described(typed("string"), description), false);
    add(name + "_base64",
        described(typed("string", R"("contentEncoding":"base64")"),
                  fmt::format("In place of `{}`, if that is not UTF-8.", name)),
        false);
  }

  [[nodiscard]] std::string schema() const {
    return typed("object", fmt::format(R"("required":[{}],"properties":{})",
                                       fmt::join(required_, ","), object_of(schemas_)));
  }

 private:
  std::map<std::string, std::string> schemas_;
  std::vector<std::string> required_;
};

// As append_json() writes them.
void add_job_options(Properties& properties) {
  using Option = JobOption::Kind;
  const std::string seconds = typed("number");
  for (const Parameter& option : job_option_parameters(false)) {
    const std::string name{option.name};
    const Option kind = format::find_job_option(name).kind;
    if (kind == Option::key) {
      properties.add_bytes(name, option.help);
      continue;
    }
    std::string schema = schema_of(option);
    if (kind == Option::duration) schema = seconds;
    if (kind == Option::deadline) schema = any_of(seconds, schema_of({.kind = Kind::time}));
    if (kind == Option::jobs) schema = array_of(schema_of({.kind = Kind::number}));
    if (kind == Option::batches) schema = array_of(typed("string"));
    const bool in_seconds = kind == Option::duration || kind == Option::deadline;
    const std::string help =
        fmt::format("{}{}", option.help, in_seconds ? ". A number is seconds." : "");
    properties.add(name, described(schema, help), name == "attempts" || name == "priority");
  }
}

// The schemas of the messages and enums that have been referred to.
class Schemas {
 public:
  Schemas() {
    google::protobuf::FileDescriptorSet set;
    if (!set.ParseFromString(std::string{commented_protos()}))
      throw Error{"the protos are damaged"};
    commented_.AllowUnknownDependencies();
    for (const auto& file : set.file()) commented_.BuildFile(file);
  }

  std::string refer_to(const google::protobuf::Descriptor& type) {
    if (named_.emplace(title_of(type), "").second) {
      Properties properties;
      const bool is_options = &type == wire::JobOptions::descriptor();
      if (is_options) add_job_options(properties);
      for (const JsonMember& member : format::json_members(type)) {
        // What the table of options lacks is annotated.
        if (!is_options || member.rules != 0) add(properties, member);
      }
      named_[title_of(type)] = described(properties.schema(), comment_on(type));
    }
    return reference(title_of(type));
  }

  [[nodiscard]] std::string comment_on(const google::protobuf::Descriptor& type) const {
    return comment(commented_.FindMessageTypeByName(type.full_name()));
  }

  [[nodiscard]] std::string all() const { return object_of(named_); }

 private:
  static std::string title_of(const auto& type) {
    return absl::StrReplaceAll(absl::StripPrefix(type.full_name(), type.file()->package()),
                               {{".", ""}});
  }

  static std::string reference(std::string_view title) {
    return fmt::format(R"({{"$ref":"#/components/schemas/{}"}})", title);
  }

  static std::string comment(const auto* element) {
    google::protobuf::SourceLocation where;
    element->GetSourceLocation(&where);
    std::string text =
        absl::StrReplaceAll(where.leading_comments + where.trailing_comments, {{"\n", " "}});
    absl::RemoveExtraAsciiWhitespace(&text);
    return text;
  }

  std::string value_schema(const JsonMember& member) {
    using Field = google::protobuf::FieldDescriptor;
    const Field& field = *member.field;
    const auto& words = field.options().GetRepeatedExtension(wire::json_words);
    if (!words.empty()) return one_of(words);
    switch (member.form) {
      case JsonMember::Form::object:
        return refer_to(*field.message_type());
      case JsonMember::Form::word:
        named_[title_of(*field.enum_type())] = one_of(member.words);
        return reference(title_of(*field.enum_type()));
      case JsonMember::Form::time:
        return schema_of({.kind = Kind::time});
      case JsonMember::Form::seconds:
        return typed("number");
      case JsonMember::Form::plain:
        if (field.type() == Field::TYPE_BOOL) return typed("boolean");
        return field.type() == Field::TYPE_DOUBLE ? typed("number")
                                                  : schema_of({.kind = Kind::number});
      default:
        return typed("string");
    }
  }

  void add(Properties& properties, const JsonMember& member) {
    // One that is named after its FLAT field means what that does.
    const bool as_outer = !member.within.empty() && member.key == member.within.back()->name();
    const auto* const field = as_outer ? member.within.back() : member.field;
    const std::string help = comment(commented_.FindFieldByName(field->full_name()));
    if (member.is(wire::Json::CUT)) {
      properties.add_bytes(member.key + "_start",
                           fmt::format("In place of `{}`, if that is cut.", member.key));
    }
    if (member.form == JsonMember::Form::bytes) return properties.add_bytes(member.key, help);
    std::string schema = value_schema(member);
    if (member.field->is_repeated()) schema = array_of(schema);
    if (member.is(wire::Json::OR_NULL)) schema = any_of(schema, typed("null"));
    properties.add(member.key, described(schema, help),
                   !member.is(wire::Json::IF_ANY) && !member.is(wire::Json::DETAIL));
  }

  google::protobuf::DescriptorPool commented_;
  std::map<std::string, std::string> named_;
};

void add_response(JsonObject& responses, Code code, std::string_view meaning,
                  const std::string& schema, bool has_location) {
  JsonObject response{responses.key(std::to_string(static_cast<int>(code)))};
  response.text("description", meaning);
  response.key("content") += schema.empty() ? R"({"text/plain":{"schema":{"type":"string"}}})"
                                            : R"({"application/json":{"schema":)" + schema + "}}";
  if (!has_location) return;
  response.key("headers") += R"({"Location":{"schema":{"type":"string"},)"
                             R"("description":"Its address, relative to the request's."}})";
}

void append_responses(std::string& out, const Route& route, Schemas& schemas) {
  std::set<Code> codes{route.codes.begin(), route.codes.end()};
  const bool creates = codes.contains(Code::created);
  codes.insert({creates ? Code::created : Code::ok, Code::unavailable});
  if (route.access < Route::Access::open) codes.insert({Code::bad_request, Code::unauthorized});
  if (route.access == Route::Access::by_role) codes.insert(Code::forbidden);
  if (!route.body.empty()) codes.insert(Code::too_large);

  JsonObject responses{out};
  for (const Code code : {Code::ok, Code::created}) {
    if (!codes.contains(code)) continue;
    const bool plain = route.answer == nullptr;
    add_response(responses, code, plain ? "Plain text." : schemas.comment_on(*route.answer),
                 plain ? "" : schemas.refer_to(*route.answer), creates);
  }
  const std::string error = schemas.refer_to(*answer::Error::descriptor());
  for (const auto& [code, meaning] : error_meanings) {
    if (codes.contains(code)) add_response(responses, code, meaning, error, false);
  }
}

std::string operation_of(const Route& route, Schemas& schemas) {
  Parameters parameters = route.parameters;
  const Parameter& subject = route.address.subject;
  if (!subject.name.empty()) parameters.insert(parameters.begin(), subject);
  std::string out;
  {
    JsonObject operation{out};
    operation.text("operationId", route.name);
    operation.text("summary", route.summary);
    operation.bytes_if_any("description", route.details);
    if (route.access >= Route::Access::open) operation.key("security") += "[]";
    operation.array("parameters", parameters,
                    [&](const auto& each) { append_parameter(out, each); });
    if (!route.body.empty()) {
      const std::string bytes = typed("string", R"("format":"binary")");
      operation.key("requestBody") += described(
          R"({"content":{"application/octet-stream":{"schema":)" + bytes + "}}}", route.body);
    }
    append_responses(operation.key("responses"), route, schemas);
  }
  return out;
}

}  // namespace

std::string describe_api(const Routes& routes) {
  Schemas schemas;
  std::map<std::string, std::map<std::string, std::string>> operations;
  for (const Route& route : routes) {
    operations[std::string{route.address.path}]
              [absl::AsciiStrToLower(std::string{route.address.method})] =
                  operation_of(route, schemas);
  }
  std::map<std::string, std::string> paths;
  for (const auto& [path, by_method] : operations) paths[path] = object_of(by_method);

  const std::string info = described(
      R"({"title":"drainq","version":"1","license":{"name":"MIT","identifier":"MIT"}})",
      "The HTTP API of `drainq serve --http`. Readers must ignore fields that they do not know.");
  const std::string token = described(
      R"({"type":"http","scheme":"bearer"})",
      "A token from `drainq keygen --token`, or the line in --http-token-file. A producer with no "
      "keys or tokens needs none from its own user and root, unless a proxy has forwarded the "
      "request.");
  return fmt::format(R"({{"openapi":"3.1.0","info":{},"security":[{{"token":[]}},{{}}],"paths":{},)"
                     R"("components":{{"securitySchemes":{{"token":{}}},"schemas":{}}}}})",
                     info, object_of(paths), token, schemas.all());
}

}  // namespace drainq::producer::http
