drainq_executable(drainq_simulation
  client.cpp cluster.cpp consumer.cpp describe.cpp disk.cpp driver.cpp faults.cpp flow.cpp
  main.cpp mixed_model_jobs.cpp mixed_model_wire.cpp mixed_model_workers.cpp
  mixed_requests.cpp mixed_schedule.cpp mixed_users.cpp
  model_audit.cpp model_dependencies.cpp model_runs.cpp model_wire.cpp network.cpp operator.cpp
  plan.cpp producer.cpp rehearsal.cpp schedule.cpp scheduled.cpp step_model.cpp store_audit.cpp
  store_view.cpp users.cpp verdict_cases.cpp)
target_link_libraries(drainq_simulation
  PRIVATE drainq_consumer_core drainq_producer_core drainq_fake_disk nlohmann_json::nlohmann_json)

# A sanitizer's build is unoptimised too, and many times slower.
add_test(NAME "every promise holds under seeded faults"
         COMMAND drainq_simulation --seeds $<IF:$<CONFIG:Release>,5000,300>)
add_test(NAME "a simulated schedule replays from its seed" COMMAND drainq_simulation --replays 20)
set_tests_properties("every promise holds under seeded faults"
                     "a simulated schedule replays from its seed"
                     PROPERTIES LABELS simulation TIMEOUT 300)

# Statistics over minutes of simulated work. The schedules take the sanitizers through that code.
if(CMAKE_BUILD_TYPE STREQUAL Release)
  add_test(NAME "verdicts come soon and are right" COMMAND drainq_simulation --verdicts 20)
  set_tests_properties("verdicts come soon and are right" PROPERTIES LABELS simulation TIMEOUT 300)
endif()
