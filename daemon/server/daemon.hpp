#pragma once

#include "os/process.hpp"
#include "server/handlers/detached.hpp"
#include "server/handlers/logs.hpp"
#include "server/handlers/sessions.hpp"
#include "server/pools/controls.hpp"
#include "server/rpc/listener.hpp"

namespace bulkhead::server {

// Puts the parts together, and sees them through the start, the loss of a keeper, and the stop.
class Daemon {
 public:
  struct Setup {
    ConfigReloader::Source source;
    config::Draft draft;
    MetricsSpec metrics;
    std::string state_dir;
    Endpoint endpoint;
    store::IdFile ids;
    bool external_keeper = false;
  };

  explicit Daemon(Setup setup);

  // Returns when it has been told to stop, or if it cannot start.
  Result<> run();

 private:
  enum class Stage { starting, serving, stopping };

  void add_methods();  // In methods.cpp.
  void open_store();
  void connect_keeper();
  Result<> start_metrics();
  void on_welcome();
  void on_configured(const Result<ConfigReloader::Changes>& configured);
  void begin_serving();
  void on_store_change();
  void give_up(const Error& error);
  [[nodiscard]] bool leaves_jobs_running(Stage stage) const;
  void stop();
  void finish_stopping();
  void quit();

  Setup setup_;
  Stage stage_ = Stage::starting;
  std::optional<Error> failure_;
  Config config_;
  std::optional<std::string> metrics_address_;
  os::Pinning pinning_;

  event::Loop loop_;
  AsyncStore archive_{loop_, setup_.state_dir};
  KeeperLink keeper_{loop_, setup_.state_dir, setup_.external_keeper};
  Ids ids_{std::move(setup_.ids)};
  Engine engine_{{loop_, archive_, keeper_, ids_, config_.settings, setup_.state_dir, setup_.endpoint.path}};

  Router router_;
  Users users_{loop_};
  Listener listener_{loop_, router_, users_, os::raise_fd_limit()};

  Detached detached_{engine_};
  Orphans orphans_{engine_};
  Sessions sessions_{engine_, orphans_, listener_.budget()};
  Calls calls_{engine_};
  Logs logs_{engine_};

  Statistics statistics_{engine_};
  EventPublisher publisher_{engine_, users_};
  ConfigReloader reloader_;
  Overview overview_{engine_, reloader_, publisher_, calls_, statistics_};
  Controls controls_{engine_, reloader_, publisher_, calls_, overview_};

  std::string store_holder_;  // As it was last logged.
  event::Timer store_timer_;
  event::Timer configure_timer_;
  event::Timer stop_timer_;
  event::SignalWatch on_terminate_;
  event::SignalWatch on_interrupt_;
  event::SignalWatch on_hangup_;
};

}  // namespace bulkhead::server
