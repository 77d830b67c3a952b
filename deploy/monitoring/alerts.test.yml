# promtool test rules alerts.test.yml
# Each case is near its alert's condition for ten minutes, and then meets it.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: LlmspoolUnseen
    interval: 1m
    input_series:
      - { series: 'llmspool_role_info{role="api"}', values: 1x10 stale }
    alert_rule_test:
      - { alertname: LlmspoolUnseen, eval_time: 9m }
      - alertname: LlmspoolUnseen
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: "Prometheus sees no llmspool process, so no other alert can fire."
              runbook: docs/runbook.md#llmspoolunseen

  - name: LlmspoolNoApi
    interval: 1m
    input_series:
      - { series: 'llmspool_role_info{role="api",namespace="prod"}', values: 1x10 stale }
      - { series: 'llmspool_role_info{role="relay",namespace="prod"}', values: 1x20 }
      - { series: 'llmspool_role_info{role="worker",namespace="prod"}', values: 1x20 }
      - { series: 'llmspool_role_info{role="api",namespace="staging"}', values: 1x20 }
    alert_rule_test:
      - { alertname: LlmspoolNoApi, eval_time: 9m }
      - alertname: LlmspoolNoApi
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, namespace: prod }
            exp_annotations:
              summary: "No API is running: nothing can be submitted or read over HTTP."
              runbook: docs/runbook.md#llmspoolnoapi

  - name: LlmspoolNoRelay
    interval: 1m
    input_series:
      - { series: 'llmspool_role_info{role="api",namespace="prod"}', values: 1x20 }
      - { series: 'llmspool_role_info{role="relay",namespace="prod"}', values: 1x10 stale }
      - { series: 'llmspool_role_info{role="worker",namespace="prod"}', values: 1x20 }
      - { series: 'llmspool_role_info{role="relay",namespace="staging"}', values: 1x20 }
    alert_rule_test:
      - { alertname: LlmspoolNoRelay, eval_time: 9m }
      - alertname: LlmspoolNoRelay
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, namespace: prod }
            exp_annotations:
              summary: "No relay is running: accepted tasks do not reach the workers."
              runbook: docs/runbook.md#llmspoolnorelay

  - name: LlmspoolNoWorkers
    interval: 1m
    input_series:
      - { series: 'llmspool_role_info{role="api",namespace="prod"}', values: 1x20 }
      - { series: 'llmspool_role_info{role="relay",namespace="prod"}', values: 1x20 }
      - { series: 'llmspool_role_info{role="worker",namespace="prod"}', values: 1x10 stale }
      - { series: 'llmspool_role_info{role="worker",namespace="staging"}', values: 1x20 }
    alert_rule_test:
      - { alertname: LlmspoolNoWorkers, eval_time: 9m }
      - alertname: LlmspoolNoWorkers
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, namespace: prod }
            exp_annotations:
              summary: "No worker is running: no model is called and no webhook delivered."
              runbook: docs/runbook.md#llmspoolnoworkers

  - name: LlmspoolPostgresUnreachable
    interval: 1m
    input_series:
      - { series: 'llmspool_dependency_up{dependency="postgresql",instance="api"}', values: 1x10 0x10 }
      - { series: 'llmspool_dependency_up{dependency="postgresql",instance="relay"}', values: 1x10 0x10 }
    alert_rule_test:
      - { alertname: LlmspoolPostgresUnreachable, eval_time: 9m }
      - alertname: LlmspoolPostgresUnreachable
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: "Processes that cannot write to PostgreSQL: 2."
              runbook: docs/runbook.md#llmspoolpostgresunreachable

  - name: LlmspoolKafkaUnreachable
    interval: 1m
    input_series:
      - { series: 'llmspool_dependency_up{dependency="kafka"}', values: 1x10 0x10 }
      - { series: 'llmspool_dependency_up{dependency="postgresql"}', values: 0x20 }
    alert_rule_test:
      - { alertname: LlmspoolKafkaUnreachable, eval_time: 9m }
      - alertname: LlmspoolKafkaUnreachable
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: "Processes that cannot use Kafka: 1."
              runbook: docs/runbook.md#llmspoolkafkaunreachable

  - name: LlmspoolOutboxStuck
    interval: 1m
    input_series:
      - { series: 'llmspool_outbox_oldest_seconds{instance="api"}', values: 40x10 90x10 }
      - { series: 'llmspool_outbox_oldest_seconds{instance="relay"}', values: 40x10 90x10 }
    alert_rule_test:
      - { alertname: LlmspoolOutboxStuck, eval_time: 9m }
      - alertname: LlmspoolOutboxStuck
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: "A message has waited 1m 30s to be published."
              runbook: docs/runbook.md#llmspooloutboxstuck

  - name: LlmspoolMessagesRefused
    interval: 1m
    input_series:
      - { series: 'llmspool_messages_refused_total{topic="llm.jobs.dlq"}', values: 0 3x10 10+10x10 }
    alert_rule_test:
      - { alertname: LlmspoolMessagesRefused, eval_time: 9m }
      - alertname: LlmspoolMessagesRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, topic: llm.jobs.dlq }
            exp_annotations:
              summary: "Kafka keeps refusing messages for the topic llm.jobs.dlq."
              runbook: docs/runbook.md#llmspoolmessagesrefused

  - name: LlmspoolMessagesLost
    interval: 1m
    input_series:
      - { series: 'llmspool_messages_lost_total{queue="default.m"}', values: 0x10 1x10 }
    alert_rule_test:
      - { alertname: LlmspoolMessagesLost, eval_time: 9m }
      - alertname: LlmspoolMessagesLost
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, queue: default.m }
            exp_annotations:
              summary: "Kafka lost messages of default.m; they were published again."
              runbook: docs/runbook.md#llmspoolmessageslost

  - name: LlmspoolBacklogOld
    interval: 1m
    input_series:
      - { series: 'llmspool_backlog_oldest_seconds{queue="default.m",lane="default",model="m",instance="api"}', values: 600x10 1200x10 }
      - { series: 'llmspool_backlog_oldest_seconds{queue="default.m",lane="default",model="m",instance="relay"}', values: 600x10 1200x10 }
      - { series: 'llmspool_backlog_oldest_seconds{queue="batch.m",lane="batch",model="m"}', values: 3600x20 }
      - { series: 'llmspool_backlog_oldest_seconds{queue="default.off",lane="default",model="off"}', values: 3600x20 }
      - { series: 'llmspool_model_state{model="off",state="paused"}', values: 1x20 }
      - { series: 'llmspool_model_state{model="m",state="paused"}', values: 0x20 }
    alert_rule_test:
      - { alertname: LlmspoolBacklogOld, eval_time: 9m }
      - alertname: LlmspoolBacklogOld
        eval_time: 18m
        exp_alerts:
          - exp_labels: { severity: warning, queue: default.m, model: m }
            exp_annotations:
              summary: "The oldest job of default.m has waited 20m 0s."
              runbook: docs/runbook.md#llmspoolbacklogold

  - name: LlmspoolQueueStalled
    interval: 1m
    input_series:
      - { series: 'llmspool_backlog_oldest_seconds{queue="default.m",model="m",instance="api"}', values: 0+60x40 }
      - { series: 'llmspool_backlog_oldest_seconds{queue="default.m",model="m",instance="relay"}', values: 0+60x40 }
      - { series: 'llmspool_wait_seconds_count{queue="default.m"}', values: 7x40 }
      - { series: 'llmspool_backlog_oldest_seconds{queue="batch.m",model="m"}', values: 3600x40 }
      - { series: 'llmspool_wait_seconds_count{queue="batch.m"}', values: 0+1x40 }
      - { series: 'llmspool_backlog_oldest_seconds{queue="default.off",model="off"}', values: 3600x40 }
      - { series: 'llmspool_wait_seconds_count{queue="default.off"}', values: 0x40 }
      - { series: 'llmspool_model_state{model="off",state="provider_auth"}', values: 1x40 }
    alert_rule_test:
      - { alertname: LlmspoolQueueStalled, eval_time: 9m }
      - alertname: LlmspoolQueueStalled
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: critical, queue: default.m, model: m }
            exp_annotations:
              summary: "No job of default.m has started for 15 minutes, though some are due."
              runbook: docs/runbook.md#llmspoolqueuestalled

  - name: LlmspoolModelDown
    interval: 1m
    input_series:
      - { series: 'llmspool_model_state{model="m",state="provider_outage",instance="api"}', values: 0x10 1x70 }
      - { series: 'llmspool_model_state{model="m",state="provider_outage",instance="relay"}', values: 0x10 1x70 }
      - { series: 'llmspool_model_state{model="m",state="ready",instance="api"}', values: 1x10 0x70 }
      - { series: 'llmspool_model_state{model="m",state="ready",instance="relay"}', values: 1x10 0x70 }
    alert_rule_test:
      - { alertname: LlmspoolModelDown, eval_time: 9m }
      - alertname: LlmspoolModelDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, model: m }
            exp_annotations:
              summary: "The model m does not answer."
              runbook: docs/runbook.md#llmspoolmodeldown

  - name: LlmspoolModelKeyRefused
    interval: 1m
    input_series:
      - { series: 'llmspool_model_state{model="m",state="provider_auth",instance="api"}', values: 0x10 1x70 }
      - { series: 'llmspool_model_state{model="m",state="provider_auth",instance="relay"}', values: 0x10 1x70 }
      - { series: 'llmspool_model_state{model="m",state="ready",instance="api"}', values: 1x10 0x70 }
      - { series: 'llmspool_model_state{model="m",state="ready",instance="relay"}', values: 1x10 0x70 }
    alert_rule_test:
      - { alertname: LlmspoolModelKeyRefused, eval_time: 9m }
      - alertname: LlmspoolModelKeyRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, model: m }
            exp_annotations:
              summary: "The provider refuses the key for m."
              runbook: docs/runbook.md#llmspoolmodelkeyrefused

  - name: LlmspoolModelOutOfCredit
    interval: 1m
    input_series:
      - { series: 'llmspool_model_state{model="m",state="provider_quota",instance="api"}', values: 0x10 1x70 }
      - { series: 'llmspool_model_state{model="m",state="provider_quota",instance="relay"}', values: 0x10 1x70 }
      - { series: 'llmspool_model_state{model="m",state="ready",instance="api"}', values: 1x10 0x70 }
      - { series: 'llmspool_model_state{model="m",state="ready",instance="relay"}', values: 1x10 0x70 }
    alert_rule_test:
      - { alertname: LlmspoolModelOutOfCredit, eval_time: 9m }
      - alertname: LlmspoolModelOutOfCredit
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, model: m }
            exp_annotations:
              summary: "The account behind m is out of credit."
              runbook: docs/runbook.md#llmspoolmodeloutofcredit

  - name: LlmspoolSpendingCapReached
    interval: 1m
    input_series:
      - { series: 'llmspool_model_state{model="m",state="spending_cap",instance="api"}', values: 0x10 1x70 }
      - { series: 'llmspool_model_state{model="m",state="spending_cap",instance="relay"}', values: 0x10 1x70 }
      - { series: 'llmspool_model_state{model="m",state="ready",instance="api"}', values: 1x10 0x70 }
      - { series: 'llmspool_model_state{model="m",state="ready",instance="relay"}', values: 1x10 0x70 }
    alert_rule_test:
      - { alertname: LlmspoolSpendingCapReached, eval_time: 9m }
      - alertname: LlmspoolSpendingCapReached
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, model: m }
            exp_annotations:
              summary: "The model m is at its spending cap."
              runbook: docs/runbook.md#llmspoolspendingcapreached

  - name: LlmspoolSpendingCapNear
    interval: 1m
    input_series:
      - { series: 'llmspool_model_spent{model="m",instance="api"}', values: 60x10 95x10 }
      - { series: 'llmspool_model_spent{model="m",instance="relay"}', values: 60x10 95x10 }
      - { series: 'llmspool_model_spending_cap{model="m",instance="api"}', values: 100x20 }
      - { series: 'llmspool_model_spending_cap{model="m",instance="relay"}', values: 100x20 }
      - { series: 'llmspool_model_spent{model="uncapped"}', values: 500x20 }
    alert_rule_test:
      - { alertname: LlmspoolSpendingCapNear, eval_time: 9m }
      - alertname: LlmspoolSpendingCapNear
        eval_time: 18m
        exp_alerts:
          - exp_labels: { severity: warning, model: m }
            exp_annotations:
              summary: "The model m has used 95% of its spending cap."
              runbook: docs/runbook.md#llmspoolspendingcapnear

  - name: LlmspoolModelLeftPaused
    interval: 1m
    input_series:
      - { series: 'llmspool_model_state{model="m",state="paused",instance="api"}', values: 0x10 1x70 }
      - { series: 'llmspool_model_state{model="m",state="paused",instance="relay"}', values: 0x10 1x70 }
      - { series: 'llmspool_model_state{model="m",state="ready",instance="api"}', values: 1x10 0x70 }
      - { series: 'llmspool_model_state{model="m",state="ready",instance="relay"}', values: 1x10 0x70 }
    alert_rule_test:
      - { alertname: LlmspoolModelLeftPaused, eval_time: 9m }
      - alertname: LlmspoolModelLeftPaused
        eval_time: 75m
        exp_alerts:
          - exp_labels: { severity: warning, model: m }
            exp_annotations:
              summary: "The model m has been paused for an hour."
              runbook: docs/runbook.md#llmspoolmodelleftpaused

  - name: LlmspoolTasksFailing
    interval: 1m
    input_series:
      - { series: 'llmspool_tasks_ended_total{model="m",status="failed"}', values: 0+2x10 30+30x20 }
      - { series: 'llmspool_tasks_ended_total{model="m",status="succeeded"}', values: 0+50x31 }
      - { series: 'llmspool_tasks_ended_total{model="rare",status="failed"}', values: 0x15 1x15 }
    alert_rule_test:
      - { alertname: LlmspoolTasksFailing, eval_time: 9m }
      - alertname: LlmspoolTasksFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: critical, model: m }
            exp_annotations:
              summary: "Over a fifth of the tasks for m are failing."
              runbook: docs/runbook.md#llmspooltasksfailing

  - name: LlmspoolNewDeadLetters
    interval: 1m
    input_series:
      - { series: 'llmspool_dead_letters_total', values: 0x10 1x10 }
      - { series: 'llmspool_dead_letters_total{namespace="dealt-with"}', values: 0x10 1x10 }
      - { series: 'llmspool_dead_letters_open{namespace="dealt-with"}', values: 0x20 }
      - { series: 'llmspool_dead_letters_open{model="m",instance="api"}', values: 4x10 5x10 }
      - { series: 'llmspool_dead_letters_open{model="m",instance="relay"}', values: 4x10 5x10 }
    alert_rule_test:
      - { alertname: LlmspoolNewDeadLetters, eval_time: 9m }
      - alertname: LlmspoolNewDeadLetters
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "Tasks have become dead letters in the last 30 minutes."
              runbook: docs/runbook.md#llmspoolnewdeadletters

  - name: LlmspoolPossiblyBilledRepeats
    interval: 1m
    input_series:
      - { series: 'llmspool_possibly_billed_repeats_total{queue="default.m",instance="relay"}', values: 0 2x9 6x10 }
      - { series: 'llmspool_possibly_billed_repeats_total{queue="default.m",instance="worker"}', values: 0x10 6x10 }
    alert_rule_test:
      - { alertname: LlmspoolPossiblyBilledRepeats, eval_time: 9m }
      - alertname: LlmspoolPossiblyBilledRepeats
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, queue: default.m }
            exp_annotations:
              summary: "Calls of default.m that may have been billed are being repeated."
              runbook: docs/runbook.md#llmspoolpossiblybilledrepeats

  - name: LlmspoolWebhooksFailing
    interval: 1m
    input_series:
      - { series: 'llmspool_webhook_attempts_total{outcome="failed"}', values: 0+1x10 40+30x30 }
      - { series: 'llmspool_webhook_attempts_total{outcome="succeeded"}', values: 0+5x41 }
    alert_rule_test:
      - { alertname: LlmspoolWebhooksFailing, eval_time: 9m }
      - alertname: LlmspoolWebhooksFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "Over half of the calls to webhook receivers fail."
              runbook: docs/runbook.md#llmspoolwebhooksfailing

  - name: LlmspoolWebhooksGivenUp
    interval: 1m
    input_series:
      - { series: 'llmspool_webhooks_ended_total{status="failed"}', values: 0x10 1x10 }
      - { series: 'llmspool_webhooks_ended_total{status="succeeded"}', values: 0+9x20 }
    alert_rule_test:
      - { alertname: LlmspoolWebhooksGivenUp, eval_time: 9m }
      - alertname: LlmspoolWebhooksGivenUp
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "Webhooks were given up on in the last 30 minutes."
              runbook: docs/runbook.md#llmspoolwebhooksgivenup

  - name: LlmspoolPipelineBlocked
    interval: 1m
    input_series:
      - { series: 'llmspool_pipeline_blocked{pipeline="triage",instance="api"}', values: 0x10 1x20 }
      - { series: 'llmspool_pipeline_blocked{pipeline="triage",instance="relay"}', values: 0x10 1x20 }
      - { series: 'llmspool_pipeline_blocked{pipeline="submit",instance="api"}', values: 0x30 }
    alert_rule_test:
      - { alertname: LlmspoolPipelineBlocked, eval_time: 15m }
      - alertname: LlmspoolPipelineBlocked
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: critical, pipeline: triage }
            exp_annotations:
              summary: "The pipeline triage is blocked, and makes no tasks."
              runbook: docs/runbook.md#llmspoolpipelineblocked

  - name: LlmspoolApiErrors
    interval: 1m
    input_series:
      - { series: 'llmspool_http_responses_total{status="503"}', values: 0+1x10 30+20x10 }
      - { series: 'llmspool_http_responses_total{status="422"}', values: 0+50x21 }
      - { series: 'llmspool_http_responses_total{status="202"}', values: 0+100x21 }
    alert_rule_test:
      - { alertname: LlmspoolApiErrors, eval_time: 9m }
      - alertname: LlmspoolApiErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: "Over 5% of the API's responses are server errors."
              runbook: docs/runbook.md#llmspoolapierrors

  - name: LlmspoolLoopFailing
    interval: 1m
    input_series:
      - { series: 'llmspool_step_failures_total{cause="other",instance="relay"}', values: 0x10 100+100x20 }
      - { series: 'llmspool_step_failures_total{cause="kafka",instance="worker"}', values: 0+100x30 }
    alert_rule_test:
      - { alertname: LlmspoolLoopFailing, eval_time: 9m }
      - alertname: LlmspoolLoopFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, instance: relay }
            exp_annotations:
              summary: "A background loop of relay keeps failing."
              runbook: docs/runbook.md#llmspoolloopfailing

  - name: LlmspoolReadingFailing
    interval: 1m
    input_series:
      - { series: 'llmspool_reading_ok{of="spool",instance="api"}', values: 1x10 0x20 }
      - { series: 'llmspool_reading_ok{of="spool",instance="relay"}', values: 1x10 0x20 }
      - { series: 'llmspool_reading_ok{of="lag",instance="api"}', values: 0x30 }
      - { series: 'llmspool_reading_ok{of="lag",instance="relay"}', values: 1x30 }
    alert_rule_test:
      - { alertname: LlmspoolReadingFailing, eval_time: 9m }
      - alertname: LlmspoolReadingFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, of: spool }
            exp_annotations:
              summary: "No process can take the reading \"spool\", so its gauges are absent."
              runbook: docs/runbook.md#llmspoolreadingfailing
