# Prometheus alert rules. docs/runbook.md has an entry for each.
# Every API and relay exports the same gauges of the whole spool, so those are taken with max and never added up.
# Counters are each process's own, and are summed. `namespace`, where targets have it, keeps deployments apart.
groups:
  - name: llmspool
    rules:
      - alert: LlmspoolUnseen
        expr: absent(llmspool_role_info)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Prometheus sees no llmspool process, so no other alert can fire."
          runbook: docs/runbook.md#llmspoolunseen

      - alert: LlmspoolNoApi
        expr: |-
          count by (namespace) (llmspool_role_info)
          unless count by (namespace) (llmspool_role_info{role="api"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No API is running: nothing can be submitted or read over HTTP."
          runbook: docs/runbook.md#llmspoolnoapi

      - alert: LlmspoolNoRelay
        expr: |-
          count by (namespace) (llmspool_role_info)
          unless count by (namespace) (llmspool_role_info{role="relay"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No relay is running: accepted tasks do not reach the workers."
          runbook: docs/runbook.md#llmspoolnorelay

      - alert: LlmspoolNoWorkers
        expr: |-
          count by (namespace) (llmspool_role_info)
          unless count by (namespace) (llmspool_role_info{role="worker"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No worker is running: no model is called and no webhook delivered."
          runbook: docs/runbook.md#llmspoolnoworkers

      - alert: LlmspoolPostgresUnreachable
        expr: count by (namespace) (llmspool_dependency_up{dependency="postgresql"} == 0)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Processes that cannot write to PostgreSQL: {{ $value }}."
          runbook: docs/runbook.md#llmspoolpostgresunreachable

      - alert: LlmspoolKafkaUnreachable
        expr: count by (namespace) (llmspool_dependency_up{dependency="kafka"} == 0)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Processes that cannot use Kafka: {{ $value }}."
          runbook: docs/runbook.md#llmspoolkafkaunreachable

      - alert: LlmspoolOutboxStuck
        expr: max by (namespace) (llmspool_outbox_oldest_seconds) > 60
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "A message has waited {{ $value | humanizeDuration }} to be published."
          runbook: docs/runbook.md#llmspooloutboxstuck

      - alert: LlmspoolMessagesRefused
        expr: sum by (namespace, topic) (rate(llmspool_messages_refused_total[2m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Kafka keeps refusing messages for the topic {{ $labels.topic }}."
          runbook: docs/runbook.md#llmspoolmessagesrefused

      - alert: LlmspoolMessagesLost
        expr: sum by (namespace, queue) (increase(llmspool_messages_lost_total[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Kafka lost messages of {{ $labels.queue }}; they were published again."
          runbook: docs/runbook.md#llmspoolmessageslost

      - alert: LlmspoolBacklogOld
        expr: |-
          (
            max by (namespace, queue, model) (llmspool_backlog_oldest_seconds{lane!="batch"}) > 15 * 60
            or max by (namespace, queue, model) (llmspool_backlog_oldest_seconds) > 12 * 3600
          )
          unless on (namespace, model) max by (namespace, model) (llmspool_model_state{state=~"paused|spending_cap|provider_.+"}) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The oldest job of {{ $labels.queue }} has waited {{ $value | humanizeDuration }}."
          runbook: docs/runbook.md#llmspoolbacklogold

      - alert: LlmspoolQueueStalled
        expr: |-
          max by (namespace, queue, model) (llmspool_backlog_oldest_seconds) > 15 * 60
          and on (namespace, queue) sum by (namespace, queue) (increase(llmspool_wait_seconds_count[15m])) == 0
          unless on (namespace, model) max by (namespace, model) (llmspool_model_state{state=~"paused|spending_cap|provider_.+"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No job of {{ $labels.queue }} has started for 15 minutes, though some are due."
          runbook: docs/runbook.md#llmspoolqueuestalled

      - alert: LlmspoolModelDown
        expr: max by (namespace, model) (llmspool_model_state{state="provider_outage"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The model {{ $labels.model }} does not answer."
          runbook: docs/runbook.md#llmspoolmodeldown

      - alert: LlmspoolModelKeyRefused
        expr: max by (namespace, model) (llmspool_model_state{state="provider_auth"}) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The provider refuses the key for {{ $labels.model }}."
          runbook: docs/runbook.md#llmspoolmodelkeyrefused

      - alert: LlmspoolModelOutOfCredit
        expr: max by (namespace, model) (llmspool_model_state{state="provider_quota"}) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The account behind {{ $labels.model }} is out of credit."
          runbook: docs/runbook.md#llmspoolmodeloutofcredit

      - alert: LlmspoolSpendingCapReached
        expr: max by (namespace, model) (llmspool_model_state{state="spending_cap"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The model {{ $labels.model }} is at its spending cap."
          runbook: docs/runbook.md#llmspoolspendingcapreached

      - alert: LlmspoolSpendingCapNear
        expr: max by (namespace, model) (llmspool_model_spent) / max by (namespace, model) (llmspool_model_spending_cap) > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The model {{ $labels.model }} has used {{ $value | humanizePercentage }} of its spending cap."
          runbook: docs/runbook.md#llmspoolspendingcapnear

      - alert: LlmspoolModelLeftPaused
        expr: max by (namespace, model) (llmspool_model_state{state="paused"}) == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "The model {{ $labels.model }} has been paused for an hour."
          runbook: docs/runbook.md#llmspoolmodelleftpaused

      - alert: LlmspoolTasksFailing
        expr: |-
          sum by (namespace, model) (increase(llmspool_tasks_ended_total{status="failed"}[10m]))
          / sum by (namespace, model) (increase(llmspool_tasks_ended_total[10m])) > 0.2
          and sum by (namespace, model) (increase(llmspool_tasks_ended_total{status="failed"}[10m])) >= 10
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Over a fifth of the tasks for {{ $labels.model }} are failing."
          runbook: docs/runbook.md#llmspooltasksfailing

      - alert: LlmspoolNewDeadLetters
        expr: |-
          sum by (namespace) (increase(llmspool_dead_letters_total[30m])) > 0
          and sum by (namespace) (max by (namespace, model, error_type) (llmspool_dead_letters_open)) > 0
        labels: { severity: warning }
        annotations:
          summary: "Tasks have become dead letters in the last 30 minutes."
          runbook: docs/runbook.md#llmspoolnewdeadletters

      - alert: LlmspoolPossiblyBilledRepeats
        expr: sum by (namespace, queue) (increase(llmspool_possibly_billed_repeats_total[30m])) >= 10
        labels: { severity: warning }
        annotations:
          summary: "Calls of {{ $labels.queue }} that may have been billed are being repeated."
          runbook: docs/runbook.md#llmspoolpossiblybilledrepeats

      - alert: LlmspoolWebhooksFailing
        expr: |-
          sum by (namespace) (rate(llmspool_webhook_attempts_total{outcome="failed"}[10m]))
          / sum by (namespace) (rate(llmspool_webhook_attempts_total[10m])) > 0.5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Over half of the calls to webhook receivers fail."
          runbook: docs/runbook.md#llmspoolwebhooksfailing

      - alert: LlmspoolWebhooksGivenUp
        expr: sum by (namespace) (increase(llmspool_webhooks_ended_total{status="failed"}[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Webhooks were given up on in the last 30 minutes."
          runbook: docs/runbook.md#llmspoolwebhooksgivenup

      - alert: LlmspoolPipelineBlocked
        expr: max by (namespace, pipeline) (llmspool_pipeline_blocked) == 1
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "The pipeline {{ $labels.pipeline }} is blocked, and makes no tasks."
          runbook: docs/runbook.md#llmspoolpipelineblocked

      - alert: LlmspoolApiErrors
        expr: |-
          sum by (namespace) (rate(llmspool_http_responses_total{status=~"5.."}[5m]))
          / sum by (namespace) (rate(llmspool_http_responses_total[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Over 5% of the API's responses are server errors."
          runbook: docs/runbook.md#llmspoolapierrors

      - alert: LlmspoolLoopFailing
        expr: sum by (namespace, instance) (rate(llmspool_step_failures_total{cause="other"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "A background loop of {{ $labels.instance }} keeps failing."
          runbook: docs/runbook.md#llmspoolloopfailing

      - alert: LlmspoolReadingFailing
        expr: max by (namespace, of) (llmspool_reading_ok{of=~"spool|lag"}) == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "No process can take the reading \"{{ $labels.of }}\", so its gauges are absent."
          runbook: docs/runbook.md#llmspoolreadingfailing
