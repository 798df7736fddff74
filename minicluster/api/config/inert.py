"""Real Tez and YARN keys that have no effect here. Setting one warns instead of failing."""

_NAMES = """
    tez.allow.disabled.timeline-domains tez.am.acls.enabled tez.am.am-rm.heartbeat.interval-ms.max
    tez.am.application.priority tez.am.ats.v15.override.summary-types tez.am.client.am.port-range
    tez.am.client.am.thread-count tez.am.client.heartbeat.poll.interval.millis
    tez.am.client.heartbeat.timeout.secs tez.am.concurrent-dispatcher.concurrency
    tez.am.container.reuse.new-containers.enabled tez.am.containerlauncher.thread-count-limit
    tez.am.counters.group-name.max.keys tez.am.counters.groups.max.keys tez.am.counters.max.keys
    tez.am.counters.name.max.keys tez.am.credentials-merge tez.am.curator.backoff.sleep
    tez.am.curator.connection.timeout tez.am.curator.max.retries tez.am.curator.session.timeout
    tez.am.dag.appcontext.thread-count-limit tez.am.dag.cleanup.on.completion
    tez.am.dag.deletion.thread-count-limit tez.am.deletion.tracker.class
    tez.am.disable.client-version-check tez.am.dispatcher.drain-events.timeout
    tez.am.failure.on.missing.recovery.data tez.am.history.logging.enabled tez.am.hooks
    tez.am.inline.task.execution.enabled tez.am.launch.cluster-default.cmd-opts
    tez.am.launch.cluster-default.env tez.am.launch.cmd-opts tez.am.launch.env tez.am.log.level
    tez.am.log.pattern.layout tez.am.minimum.allowed.speculative.tasks tez.am.modify-acls
    tez.am.node-blacklisting.ignore-threshold-node-percent tez.am.node-unhealthy-reschedule-tasks
    tez.am.one-to-one.routing.use.on-demand-routing tez.am.preemption.heartbeats-between-preemptions
    tez.am.preemption.max.wait-time-ms tez.am.preemption.percentage
    tez.am.proportion.running.tasks.speculatable tez.am.proportion.total.tasks.speculatable
    tez.am.ready.for.submit.timeout.ms tez.am.registry.enable.compute.groups
    tez.am.registry.namespace tez.am.resource.cpu.vcores tez.am.rpc.port
    tez.am.shuffle.auxiliary-service.id tez.am.sleep.time.before.exit.millis tez.am.speculator.class
    tez.am.staging.scratch-data.auto-delete tez.am.standalone.confs tez.am.task.am.port-range
    tez.am.task.attempt.cleanup.on.failure tez.am.task.estimator.class
    tez.am.task.estimator.exponential.lambda.ms tez.am.task.estimator.exponential.skip.initials
    tez.am.task.estimator.exponential.stagnated.ms tez.am.task.listener.thread-count
    tez.am.task.reschedule.higher.priority tez.am.task.reschedule.relaxed.locality
    tez.am.tez-ui.history-url.template tez.am.tez-ui.webservice.enable
    tez.am.tez-ui.webservice.port-range tez.am.ui.history.url.scheme.check.enabled
    tez.am.use.concurrent-dispatcher tez.am.vertex.cleanup.height tez.am.view-acls
    tez.am.yarn.scheduler.class tez.am.zookeeper.quorum tez.application.tags tez.aux.uris
    tez.cancel.delegation.tokens.on.completion tez.classpath.add-hadoop-conf
    tez.client.asynchronous-stop tez.client.dag.status.cache.timeout-secs
    tez.client.diagnostics.wait.timeout-ms tez.client.timeout-ms
    tez.container.max.java.heap.fraction tez.counters.counter-name.max-length
    tez.counters.group-name.max-length tez.credentials.path tez.dag.history.logging.enabled
    tez.dag.recovery.enabled tez.dag.recovery.flush.interval.secs tez.dag.recovery.io.buffer.size
    tez.dag.recovery.max.unflushed.events tez.dag.status.pollinterval-ms tez.framework.mode
    tez.generate.debug.artifacts tez.grouping.by-count tez.grouping.by-length
    tez.grouping.node.local.only tez.grouping.rack-split-reduction tez.grouping.repeatable
    tez.grouping.split.init.recordreaders tez.grouping.split.init.threads
    tez.hadoop.shim.hadoop.version.override tez.hadoop.shim.provider.class
    tez.history.logging.log.level tez.history.logging.proto-base-dir tez.history.logging.proto-doas
    tez.history.logging.proto-sync-window-secs tez.history.logging.queue.size
    tez.history.logging.service.class tez.history.logging.split-dag-start
    tez.history.logging.taskattempt-filters
    tez.history.logging.timeline-cache-plugin.old-num-dags-per-group
    tez.history.logging.timeline.num-dags-per-group tez.ignore.lib.uris
    tez.ipc.payload.reserved.bytes tez.java.opts.checker.class tez.java.opts.checker.enabled
    tez.job.fs-servers tez.job.fs-servers.token-renewal.exclude tez.jvm.system-properties-to-log
    tez.lib.uris tez.lib.uris.classpath tez.local.cache.root.folder tez.mdc.custom.keys
    tez.mdc.custom.keys.conf.props tez.mrreader.config.update.properties tez.queue.name
    tez.root.logger tez.runtime.cleanup.files.on.interrupt tez.runtime.combiner.class
    tez.runtime.convert.user-payload.to.history-text
    tez.runtime.empty.partitions.info-via-events.enabled
    tez.runtime.group.comparator.class tez.runtime.ifile.readahead tez.runtime.ifile.readahead.bytes
    tez.runtime.index.cache.memory.limit.bytes tez.runtime.internal.sorter.class
    tez.runtime.key.class tez.runtime.key.comparator.class
    tez.runtime.key.secondary.comparator.class tez.runtime.merge.progress.records
    tez.runtime.optimize.shared.fetch tez.runtime.partitioner.class
    tez.runtime.pipelined-shuffle.enabled tez.runtime.pipelined.sorter.lazy-allocate.memory
    tez.runtime.pipelined.sorter.min-block.size.in.mb tez.runtime.pipelined.sorter.sort.threads
    tez.runtime.shuffle.acceptable.host-fetch.failure.fraction tez.runtime.shuffle.batch.wait
    tez.runtime.shuffle.buffersize tez.runtime.shuffle.failed.check.since-last.completion
    tez.runtime.shuffle.fetch.buffer.percent tez.runtime.shuffle.fetch.failures.limit
    tez.runtime.shuffle.fetch.testing.errors.config tez.runtime.shuffle.fetch.testing.errors.enable
    tez.runtime.shuffle.fetch.verify-disk-checksum tez.runtime.shuffle.fetcher.use-shared-pool
    tez.runtime.shuffle.host.penalty.time.limit tez.runtime.shuffle.keep-alive.enabled
    tez.runtime.shuffle.keep-alive.max.connections
    tez.runtime.shuffle.max.allowed.failed.fetch.fraction
    tez.runtime.shuffle.max.stall.time.fraction tez.runtime.shuffle.measure.io.time
    tez.runtime.shuffle.memory-to-memory.enable tez.runtime.shuffle.memory-to-memory.segments
    tez.runtime.shuffle.memory.limit.percent tez.runtime.shuffle.merge.percent
    tez.runtime.shuffle.min.failures.per.host tez.runtime.shuffle.min.required.progress.fraction
    tez.runtime.shuffle.notify.readerror tez.runtime.shuffle.ssl.enable
    tez.runtime.shuffle.use.async.http tez.runtime.sort.spill.percent tez.runtime.sort.threads
    tez.runtime.sorter.class tez.runtime.task.input.post-merge.buffer.percent
    tez.runtime.transfer.data-via-events.enabled tez.runtime.transfer.data-via-events.max-size
    tez.runtime.transfer.data-via-events.support.in-mem.file
    tez.runtime.unordered-partitioned-kvwriter.buffer-merge-percent
    tez.runtime.unordered.output.buffer.size-mb
    tez.runtime.unordered.output.max-per-buffer.size-bytes tez.runtime.value.class
    tez.session.client.timeout.secs tez.shared-executor.max-threads tez.shared-executor.min-threads
    tez.shuffle.connection-keep-alive.enable tez.shuffle.connection-keep-alive.timeout
    tez.shuffle.indexcache.mb tez.shuffle.listen.queue.size
    tez.shuffle.mapoutput-info.meta.cache.size tez.shuffle.max.connections
    tez.shuffle.max.session-open-files tez.shuffle.max.threads tez.shuffle.port
    tez.shuffle.readahead.bytes tez.shuffle.ssl.enabled tez.shuffle.ssl.file.buffer.size
    tez.shuffle.transfer.buffer.size tez.shuffle.transferTo.allowed tez.simple.history.logging.dir
    tez.simple.history.max.errors tez.task-specific.launch.cmd-opts
    tez.task-specific.launch.cmd-opts.list tez.task-specific.log.level
    tez.task.am.heartbeat.counter.interval-ms.max tez.task.am.heartbeat.interval-ms.max
    tez.task.attempt.hooks tez.task.concurrent.edge.trigger.type
    tez.task.get-task.sleep.interval-ms.max tez.task.heartbeat.timeout.check-ms
    tez.task.initialize-processor-first tez.task.initialize-processor-io-serially
    tez.task.launch.cluster-default.cmd-opts tez.task.launch.cluster-default.env
    tez.task.launch.cmd-opts tez.task.launch.env tez.task.local-fs.write-limit.bytes
    tez.task.log.level tez.task.log.pattern.layout tez.task.max-event-backlog
    tez.task.max-events-per-heartbeat tez.task.max-events-per-heartbeat.max
    tez.task.resource.calculator.process-tree.class
    tez.task.scale.memory.additional-reservation.fraction.max
    tez.task.scale.memory.additional-reservation.fraction.per-io
    tez.task.scale.memory.allocator.class tez.task.scale.memory.enabled
    tez.task.scale.memory.input-output-concurrent
    tez.task.scale.memory.non-concurrent-inputs.enabled tez.task.scale.memory.ratios
    tez.task.scale.memory.reserve-fraction
    tez.task.scale.task.memory.additional-reservation.fraction.max
    tez.task.scale.task.memory.additional-reservation.fraction.per-io
    tez.task.scale.task.memory.allocator.class tez.task.scale.task.memory.enabled
    tez.task.scale.task.memory.ratios tez.task.scale.task.memory.reserve-fraction
    tez.test.minicluster.app.wait.on.shutdown.secs tez.test.recovery-service-class
    tez.tez-ui.history-url.base tez.tez.jvm.system-properties-to-log tez.thread.dump.initial.delay
    tez.thread.dump.interval tez.use.cluster.hadoop-libs tez.user.classpath.first
    tez.yarn.ats.acl.dag.domain.id tez.yarn.ats.acl.domains.auto-create
    tez.yarn.ats.acl.session.domain.id tez.yarn.ats.event.flush.timeout.millis
    tez.yarn.ats.max.events.per.batch tez.yarn.ats.max.polling.time.per.event.millis yarn.acl.enable
    yarn.application.classpath yarn.log-aggregation-enable yarn.log-aggregation.retain-seconds
    yarn.minicluster.fixed.ports yarn.minicluster.use-rpc yarn.nodemanager.aux-services
    yarn.nodemanager.delete.debug-delay-sec yarn.nodemanager.disk-health-checker.enable
    yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage
    yarn.nodemanager.disk-health-checker.min-free-space-per-disk-mb yarn.nodemanager.env-whitelist
    yarn.nodemanager.local-dirs yarn.nodemanager.log-dirs yarn.nodemanager.log.retain-seconds
    yarn.nodemanager.remote-app-log-dir yarn.nodemanager.sleep-delay-before-sigkill.ms
    yarn.nodemanager.vmem-check-enabled yarn.nodemanager.vmem-pmem-ratio
    yarn.resourcemanager.address yarn.resourcemanager.am.max-attempts
    yarn.resourcemanager.ha.enabled yarn.resourcemanager.hostname
    yarn.resourcemanager.nodemanagers.heartbeat-interval-ms yarn.resourcemanager.recovery.enabled
    yarn.resourcemanager.scheduler.address yarn.resourcemanager.scheduler.class
    yarn.resourcemanager.webapp.address yarn.scheduler.capacity.maximum-am-resource-percent
    yarn.scheduler.maximum-allocation-mb yarn.scheduler.maximum-allocation-vcores
    yarn.scheduler.minimum-allocation-mb yarn.scheduler.minimum-allocation-vcores
    yarn.timeline-service.enabled
"""
INERT_TEZ_KEYS = frozenset(_NAMES.split())
