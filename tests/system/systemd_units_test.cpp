// The units' own commands, users and groups, with the test in the place of systemd.
#include <filesystem>
#include <regex>
#include <string>

#include "tests/system/other_user.h"
#include "tests/system/scenario.h"

namespace drainq::test {
namespace {

Args unit_settings(const std::string& unit, const std::string& name) {
  std::string text = read_file(source_dir() / "deploy/systemd" / unit);
  text = std::regex_replace(text, std::regex{R"(\\\n)"}, " ");
  text = std::regex_replace(text, std::regex{R"(\$\$)"}, "$$");
  Args values;
  for (const std::string& line : split_lines(text)) {
    if (line.starts_with(name + "=")) values.push_back(line.substr(name.size() + 1));
  }
  return values;
}

// Its programs see an /etc of its own.
class UnitMachine : public Cluster {
 public:
  UnitMachine() {
    std::filesystem::permissions(dir.path(), std::filesystem::perms::all);
    std::filesystem::create_directories(dir / "etc/drainq/keys");
    for (const std::string file : {"etc/passwd", "etc/group", "etc/ld.so.cache"}) {
      dir.write(file, read_file("/" + file));
    }
    std::filesystem::permissions(dir / "etc/group", std::filesystem::perms::others_read,
                                 std::filesystem::perm_options::add);
  }

  // As root, who needs no sudo.
  Finished shell(const std::string& script) {
    return start({"sh", "-ec", "sudo() { \"$@\"; }\n" + script}, {.wrapper = inside()}).finish();
  }

  void start_keys_unit() {
    const std::string folder = unit_settings("drainq-keys.service", "WorkingDirectory").at(0);
    for (const std::string& command : unit_settings("drainq-keys.service", "ExecStart")) {
      const Finished done = shell(std::string{"cd "}.append(folder).append("; ").append(command));
      INFO(command << done.err);
      REQUIRE(done.exit == 0);
    }
  }

  ProcessOptions as_unit(const std::string& unit, uid_t user) {
    REQUIRE(unit_settings(unit, "Requires") == Args{"drainq-keys.service"});
    return {.wrapper = join(join(inside(), join({"env"}, unit_settings(unit, "Environment"))),
                            as_user(user, unit_settings(unit, "SupplementaryGroups").at(0)))};
  }

  [[nodiscard]] Args inside() const {
    return {"unshare", "--mount", "sh", "-ec", R"(mount --bind "$0" /etc; exec "$@")", dir / "etc"};
  }
};

bool can_play_systemd() {
  if (!can_change_user() || !has_namespaces()) return false;
  const bool found = run({"sh", "-c", "command -v systemd-sysusers"}).exit == 0;
  if (!found) WARN("skipped: systemd is not installed");
  return found;
}

}  // namespace

TEST_CASE("the systemd units make their keys, and a reload revokes one", "[access]") {
  if (!can_play_systemd()) return;
  UnitMachine machine;
  machine.start_keys_unit();
  const std::string first_key = machine.dir.read("etc/drainq/keys/producer.key");
  machine.start_keys_unit();
  CHECK(machine.dir.read("etc/drainq/keys/producer.key") == first_key);

  const ProcessOptions as_consumer = machine.as_unit("drainq-consumer@.service", 61'002);
  Process& producer = machine.start_producer({}, machine.as_unit("drainq.service", 61'001));
  Process& consumer = machine.start_consumer({"thumbs", "--echo"}, as_consumer);
  CHECK(machine.shell(recipe("docs/deploying.md", "keys/client.key")).exit == 0);
  for (const std::string file : {"producer.key", "access.list", "client.key"}) {
    CHECK(machine.start({"cat", "/etc/drainq/keys/" + file}, as_consumer).wait() == 1);
  }

  const auto change_keys = [&](const std::string& commands, const std::string& news) {
    const std::string reload = unit_settings("drainq.service", "ExecReload").at(0);
    REQUIRE(machine
                .shell("export MAINPID=" + std::to_string(producer.pid()) + "\nsystemctl() { " +
                       reload + "; }\n" + commands)
                .exit == 0);
    producer.wait_for_log(news);
  };
  const auto submit_with = [&](const std::string& key) {
    return machine.shell("drainq submit thumbs x --wait --credentials /etc/drainq/keys/" + key);
  };
  change_keys(recipe("docs/deploying.md", "--add shop"), "added key 'shop'");
  CHECK(submit_with("shop.key").out == "x");
  change_keys(recipe("docs/deploying.md", "--revoke client"), "revoked key 'client'");
  CHECK(contains(submit_with("client.key").err, "does not admit this key"));

  change_keys("drainq keygen /etc/drainq/keys --replace consumer; systemctl reload drainq",
              "added key 'consumer'");
  change_keys("drainq keygen /etc/drainq/keys --revoke consumer.old; systemctl reload drainq",
              "revoked key 'consumer.old'");
  CHECK(submit_with("shop.key").out == "x");
  CHECK(consumer.running());
}

TEST_CASE("on a machine with only consumers, the units use the key that was copied there",
          "[access]") {
  if (!can_play_systemd()) return;
  UnitMachine machine;
  REQUIRE(machine.shell("drainq keygen far; cp -p far/consumer.key /etc/drainq/keys").exit == 0);
  machine.start_keys_unit();
  CHECK_FALSE(exists(machine.dir / "etc/drainq/keys/producer.key"));

  machine.start_producer({"--credentials", "far/producer.key"});
  machine.start_consumer({"q", "--echo"}, machine.as_unit("drainq-consumer@.service", 61'002));
  CHECK(machine.drainq({"submit", "q", "x", "--wait", "--credentials", "far/client.key"}).out ==
        "x");
}

}  // namespace drainq::test
