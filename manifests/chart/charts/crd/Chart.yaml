apiVersion: v2
name: crd
description: The CRDs of cpu-reaper. They are a chart of their own so that the value crd.install can leave them out.
version: 0.2.0
