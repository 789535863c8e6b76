// The units' own commands, users and groups, with the test in the place of systemd.
#include <filesystem>
#include <regex>
#include <string>

#include "tests/system/other_user.h"
#include "tests/system/scenario.h"

namespace drainq::test {
namespace {

// `unit` may also be the absolute path of a drop-in.
Args unit_settings(const std::string& unit, const std::string& name) {
  std::string text = read_file(source_dir() / "deploy/systemd" / unit);
  text = std::regex_replace(text, std::regex{"%%"}, "%");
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

  // As `systemctl start drainq-consumer@NAME` does, with one drop-in at most.
  Process& start_instance(const std::string& name, const std::string& drop_in = {}) {
    const std::string unit = "drainq-consumer@.service";
    start_keys_unit();
    // The unit's user cannot look into the build's folder.
    for (const std::string program : {"drainq", "drainq-consumer"}) {
      std::filesystem::copy_file(build_dir() / "bin" / program, dir / program,
                                 std::filesystem::copy_options::skip_existing);
    }
    const std::string command =
        std::regex_replace(unit_settings(unit, "ExecStart").at(0), std::regex{"%[iH]"}, name);
    const std::string groups =
        drop_in.empty() ? "" : "," + unit_settings(drop_in, "SupplementaryGroups").at(0);
    return start({"sh", "-c", "export PATH=$PWD:$PATH; exec " + command},
                 as_unit(unit, 61'002, groups));
  }

  ProcessOptions as_unit(const std::string& unit, uid_t user, const std::string& more_groups = {}) {
    REQUIRE(unit_settings(unit, "Requires") == Args{"drainq-keys.service"});
    return {.wrapper = join(
                join(inside(), join({"env"}, unit_settings(unit, "Environment"))),
                as_user(user, unit_settings(unit, "SupplementaryGroups").at(0) + more_groups))};
  }

  [[nodiscard]] Args inside() const {
    return {"unshare", "--mount", "sh", "-ec", R"(mount --bind "$0" /etc; exec "$@")", dir / "etc"};
  }
};

bool can_play_systemd() {
  if (!can_change_user() || !has_namespaces()) return false;
  const bool found = run({"sh", "-c", "command -v systemd-sysusers"}).exit == 0;
  if (!found) WARN("skipped: this machine has no systemd");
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
  CHECK(machine.shell(recipe("docs/deploying.md", "drainq submit thumbs cat.jpg")).exit == 0);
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

TEST_CASE("a consumer's unit uses the narrower key that its file names", "[access]") {
  if (!can_play_systemd()) return;
  UnitMachine machine;
  machine.start_keys_unit();
  machine.dir.write("etc/drainq/thumbs.toml", "[queues.thumbs]\ncommand = [\"cat\"]\n");
  REQUIRE(
      machine
          .shell("systemctl() { :; }\n" + recipe("docs/deploying.md", "--add thumbs") +
                 "\ndrainq keygen /etc/drainq/keys --revoke consumer"
                 "\nchmod 644 /etc/drainq/thumbs.toml; mv /etc/drainq/keys far"
                 "\nmkdir /etc/drainq/keys; cp -p far/thumbs.key far/client.key /etc/drainq/keys")
          .exit == 0);
  machine.start_producer({"--credentials", "far/producer.key"});
  machine.start_instance("thumbs").wait_for_log("connected");
  CHECK(
      machine.drainq({"submit", "thumbs", "x", "--wait", "--credentials", "far/client.key"}).out ==
      "x");
}

TEST_CASE("with the documented drop-in, a unit's handlers can submit", "[access]") {
  if (!can_play_systemd()) return;
  UnitMachine machine;
  machine.start_keys_unit();
  machine.start_producer({}, machine.as_unit("drainq.service", 61'001));
  std::filesystem::copy_file(source_dir() / "examples/word_total.sh",
                             machine.dir / "word_total.sh");
  REQUIRE(machine
              .shell("systemctl() { :; }\n" + recipe("docs/deploying.md", "submit.conf") +
                     "\nmkdir texts; echo two words >texts/a")
              .exit == 0);
  machine.start_instance(
      "words", machine.dir / "etc/systemd/system/drainq-consumer@words.service.d/submit.conf");
  CHECK(machine
            .drainq({"submit", "split", "texts", "--wait", "--credentials",
                     "etc/drainq/keys/client.key"})
            .out == "total-1\n");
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
