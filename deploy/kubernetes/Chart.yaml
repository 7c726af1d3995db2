apiVersion: v2
name: reprofarm
description: Checks that every GPU and CPU of a fleet computes the same bits.
type: application
version: 0.2.0
appVersion: 0.2.0
# For a CronJob's time zone.
kubeVersion: ">=1.27.0-0"
