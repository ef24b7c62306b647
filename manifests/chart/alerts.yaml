# A Prometheus rule file. The chart installs it with prometheusRule.enabled.
groups:
  - name: openstack-cloud-controller-manager
    rules:
      - alert: OpenStackControllerHasNoLeader
        # Other components export the first series too; the second is this controller's alone.
        expr: |
          absent(
            leader_election_master_status == 1
            and on (job, instance) cloudprovider_openstack_build_info
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica of the OpenStack cloud controller is leading, or none is scraped.
          description: New nodes stay tainted and Services get no address. Read the pods' logs.

      - alert: OpenStackRequestsFailing
        # Some errors are ordinary, such as the 404 that confirms a deletion.
        expr: |
          sum by (job) (rate(openstack_api_request_errors_total[10m]))
            / sum by (job) (rate(openstack_api_requests_total[10m])) > 0.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Most of the controller's requests to OpenStack fail.
          description: Run its `check` subcommand to find the service or the credential at fault.

      - alert: OpenStackLoadBalancerFailing
        expr: cloudprovider_openstack_services{state="failed"} > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Services that are closed, disabled, partly applied or failing: {{ $value }}."
          description: Each has a LoadBalancerReady condition and events that say why.

      - alert: OpenStackLoadBalancerPending
        expr: cloudprovider_openstack_services{state="provisioning"} > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Services have been waiting for Octavia for half an hour.
          description: Their LoadBalancerReady condition says for what. Look for a PENDING status.

      - alert: OpenStackLoadBalancerUnhealthy
        expr: cloudprovider_openstack_healthy_members == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Service {{ $labels.service_namespace }}/{{ $labels.service_name }} has a port with no healthy member.
          description: Its LoadBalancerHealthy condition names the port. Check its pods, then the nodes' firewalls.

      - alert: OpenStackNodeUninitialized
        expr: cloudprovider_openstack_nodes{state="uninitialized"} > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Nodes that can't run pods because they are not initialized: {{ $value }}."
          description: Each has an event that says why.

      - alert: OpenStackDriftKeepsReturning
        expr: sum by (job, kind) (increase(cloudprovider_openstack_drift_repairs_total[1h])) > 5
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Something keeps changing what the controller made for a {{ $labels.kind }}.
          description: Look for a second controller or an automation job in the same project.

      - alert: OpenStackConfigurationNotApplied
        expr: cloudprovider_openstack_config_current == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The controller still uses an earlier cloud.conf.
          description: The new one was refused, and the log says why. Mend it before a pod restarts.
