apiVersion: builtin
kind: ReplacementTransformer
metadata:
  name: job-from-cronjob
replacements:
  - source: {kind: CronJob, name: whyrec-nightly, fieldPath: spec.jobTemplate.spec}
    targets:
      - select: {kind: Job, name: whyrec-train}
        fieldPaths: [spec]
