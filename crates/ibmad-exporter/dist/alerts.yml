# Alert rules for ibmad-exporter. Name this file under rule_files in prometheus.yml.
#
# Each link has two ends, and each end has its series, so a link's trouble can give two alerts.
# While the exporter's own port is down it can see nothing, and only InfinibandExporterPortDown fires.
groups:
  - name: infiniband
    rules:
      # A link that cannot be seen shows as down too. Only an end that answers points at the cable that is out.
      - alert: InfinibandLinkDown
        expr: |
          (infiniband_link_info and on (job, instance, guid, port) infiniband_link_up == 0)
          unless on (job, instance, guid, port) infiniband_port_failed == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "The link from {{ $labels.node }} port {{ $labels.port }} to {{ $labels.peer_node }} port {{ $labels.peer_port }} is down."

      - alert: InfinibandLinkInactive
        expr: |
          (infiniband_link_info and on (job, instance, guid, port) infiniband_link_inactive)
          unless on (job, instance) infiniband_local_port_up == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The link from {{ $labels.node }} port {{ $labels.port }} to {{ $labels.peer_node }} port {{ $labels.peer_port }} is up, but no subnet manager has made it active."

      - alert: InfinibandLinkDegraded
        expr: infiniband_link_info and on (job, instance, guid, port) infiniband_link_degraded == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The link from {{ $labels.node }} port {{ $labels.port }} to {{ $labels.peer_node }} port {{ $labels.peer_port }} runs at only {{ $labels.width }} {{ $labels.speed }}."

      # A reboot takes a host's link down once or twice. If a port fails whenever its link shows as down,
      # the cable that flaps may be any on the way there.
      - alert: InfinibandLinkFlapping
        expr: |
          increase(infiniband_link_downed_total[30m]) > 3
          or changes(infiniband_link_up[30m]) - changes(infiniband_port_failed[30m]) > 6
        labels:
          severity: warning
        annotations:
          summary: "The link of {{ $labels.node }} port {{ $labels.port }} keeps going down."

      # These counters point at a cable or a transceiver. Discards and relay errors have other causes.
      - alert: InfinibandErrorsRising
        expr: |
          increase(infiniband_symbol_error_total[15m]) > 30
          or increase(infiniband_receive_errors_total[15m]) > 10
          or increase(infiniband_link_error_recovery_total[15m]) > 3
          or increase(infiniband_local_link_integrity_errors_total[15m]) > 0
          or increase(infiniband_excessive_buffer_overrun_errors_total[15m]) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Errors are rising on {{ $labels.node }} port {{ $labels.port }}."

      # PortXmitWait and traffic counters of 32 bits stop on any busy port, which is no fault.
      - alert: InfinibandCounterSaturated
        expr: infiniband_counter_saturated{counter!~"transmit_wait_total|.*_(bytes|packets)_total"}
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.counter }} of {{ $labels.node }} port {{ $labels.port }} has stopped at its maximum, and hides new errors until it is reset."

      # The reason is left out of the alert's labels, so that a change of reason does not start the wait again.
      - alert: InfinibandPortFailed
        expr: |
          infiniband_port_failed == 1
          unless on (job, instance) infiniband_local_port_up == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The counters of {{ $labels.node }} port {{ $labels.port }} cannot be read. infiniband_port_failure says why."

      - alert: InfinibandSwitchDown
        expr: |
          min by (job, instance, guid, node) (
            infiniband_port_failed and on (job, instance, guid, port) infiniband_link_info{node_type="switch"}
          ) == 1
          unless on (job, instance) infiniband_local_port_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The switch {{ $labels.node }} does not answer."

      # This is a notice of a host that was added, renamed, given another LID, or given another adapter.
      - alert: InfinibandHostChanged
        expr: |
          (infiniband_link_up unless infiniband_link_up offset 15m)
          and on (job, instance, guid, port) infiniband_link_info{node_type="ca"}
          and on (job, instance) infiniband_local_port_up offset 15m == 1
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.node }} port {{ $labels.port }} is new, or has a new name, LID or adapter."

      - alert: InfinibandExporterPortDown
        expr: infiniband_local_port_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "Port {{ $labels.local_port }} of {{ $labels.device }} on {{ $labels.instance }} is not active, so the fabric is not being watched."

      - alert: InfinibandDiscoveryIncomplete
        expr: infiniband_discovery_complete == 0 and infiniband_local_port_up == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Discovery from {{ $labels.instance }} does not reach all that is connected. The exporter's log says where it stops."

      # The series of an exporter that has died ends, so the rule looks back for it.
      - alert: InfinibandSweepStale
        expr: time() - max_over_time(infiniband_sweep_timestamp_seconds[1d]) > 600
        labels:
          severity: critical
        annotations:
          summary: "The exporter on {{ $labels.instance }} has not ended a sweep for 10 minutes."
