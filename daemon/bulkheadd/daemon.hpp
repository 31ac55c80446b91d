#pragma once

#include "bulkheadd/dispatch/dispatcher.hpp"
#include "bulkheadd/executors/executors.hpp"
#include "bulkheadd/handlers/controls.hpp"
#include "bulkheadd/handlers/methods.hpp"
#include "bulkheadd/handlers/sessions.hpp"
#include "bulkheadd/rpc/listener.hpp"
#include "bulkheadd/storage/ids.hpp"
#include "bulkheadd/storage/job_writer.hpp"
#include "common/os/process.hpp"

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
    store::LeaseFile leases;
    bool external_keeper = false;
  };

  explicit Daemon(Setup setup);

  // Returns when it has been told to stop, or if it cannot start.
  Result<> run();

 private:
  enum class Stage { starting, serving, stopping };

  void add_methods();  // In methods.cpp.
  Dispatcher::Outlets outlets();
  void after_round();
  void open_store();
  void connect_keeper();
  Result<> start_metrics();
  void on_welcome();
  void on_configured(const Result<ConfigReloader::Changes>& configured);
  void restore();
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
  Router router_;
  Users users_{loop_};
  Listener listener_{loop_, router_, users_, os::raise_fd_limit()};

  Ids ids_{std::move(setup_.ids)};
  Dispatcher dispatcher_{loop_, ids_, outlets()};
  const lifecycle::Lifecycle& lifecycle_ = dispatcher_.lifecycle();
  const lifecycle::JobTable& jobs_ = lifecycle_.jobs();
  const policy::Pools& pools_ = lifecycle_.pools();

  AsyncStore store_{loop_, setup_.state_dir};
  KeeperLink keeper_{loop_, setup_.state_dir, setup_.external_keeper};
  JobWriter writer_{store_, dispatcher_, std::bind_front(&KeeperLink::after_flush, &keeper_)};
  JobFinder finder_{jobs_, store_};

  EventPublisher publisher_;
  Hook hook_{loop_, keeper_, pools_, users_, config_.settings.on_alert, setup_.endpoint.path};
  AlertMonitor alerts_{loop_, jobs_, pools_, store_, publisher_, hook_};

  Requesters requesters_{loop_, dispatcher_};
  ProcessExecutor processes_{
      loop_, keeper_, dispatcher_, {setup_.state_dir, setup_.endpoint.path}, config_.settings.history};
  WorkerPools workers_;
  Executors executors_{dispatcher_, keeper_,       processes_,
                       workers_,    setup_.leases, std::bind_front(&Requesters::find, &requesters_)};
  ParentFinder parents_{lifecycle_, keeper_, workers_};

  Statistics statistics_{loop_, lifecycle_, dispatcher_, keeper_, workers_};
  ConfigReloader reloader_;
  Overview overview_{loop_,     pools_,          config_.settings, keeper_,    store_,
                     reloader_, alerts_.board(), workers_,         statistics_};

  Sandboxes sandboxes_;
  JobServices services_{loop_,   dispatcher_, jobs_,       {pools_, config_.settings, sandboxes_},
                        finder_, parents_,    requesters_, keeper_.welcome()};
  Sessions sessions_{services_, listener_.budget()};
  Controls controls_{services_, store_, reloader_, publisher_, workers_, overview_};
  LogFiles log_files_{setup_.state_dir};

  bool awaits_last_job_ = false;
  std::string store_holder_;  // As it was last logged.
  event::Timer store_timer_;
  event::Timer configure_timer_;
  event::Timer stop_timer_;
  event::SignalWatch on_terminate_;
  event::SignalWatch on_interrupt_;
  event::SignalWatch on_hangup_;
};

}  // namespace bulkhead::server
