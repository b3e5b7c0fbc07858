apiVersion: v2
name: mayfly
description: Self-hosted microVM sandboxes
type: application
version: 0.1.0
kubeVersion: ">=1.27.0-0"
