self-hosted-runner:
  labels: [throttlelab]
