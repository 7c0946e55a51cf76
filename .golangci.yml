version: "2"

run:
  build-tags: [allservers]

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocognit
    - gocritic
    - gosec
    - intrange
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
    - wastedassign
  settings:
    gocognit:
      min-complexity: 30
    gosec:
      excludes:
        - G104 # errcheck's job
        - G115 # conversions of counts that a batch bounds
        - G204 # running the user's command is the point
        - G702
    nolintlint:
      require-explanation: true
      require-specific: true
    usetesting:
      context-background: false # a test's context ends before its clean-up
    depguard:
      # Imports point one way: cmd → features → root → internal.
      rules:
        root:
          files: ["${base-path}/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/redis/go-redis/v9
            - github.com/redlatch/redlatch/internal
        internal:
          files: ["**/internal/**", "!**/internal/cli/**", "!**/internal/sqltest/**", "!**/internal/locktest/**"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/redis/go-redis/v9
            - github.com/redlatch/redlatch/internal
            - github.com/zeebo/xxh3
            - go.uber.org/goleak
            - pgregory.net/rapid
        features: # nothing heavy
          files: ["${base-path}/lock/*.go", "${base-path}/bloom/*.go", "${base-path}/cache/*.go", "${base-path}/ratelimit/*.go",
            "${base-path}/queue/*.go", "${base-path}/stock/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/klauspost/compress/s2
            - github.com/maypok86/otter/v2
            - github.com/zeebo/xxh3
            - golang.org/x/sync
            - golang.org/x/time/rate
            - github.com/redlatch/redlatch$
            - github.com/redlatch/redlatch/queue$
            - github.com/redlatch/redlatch/internal
        command:
          files: ["**/internal/cli/**", "!$test"]
          deny:
            - pkg: github.com/redlatch/redlatch/internal
              desc: the command uses only the public API
        library:
          files: ["!$test", "!**/bench/**", "!**/cmd/**", "!**/internal/expect/**", "!**/internal/sqltest/**", "!**/internal/locktest/**"]
          deny:
            - pkg: github.com/redlatch/redlatch/internal/redistest
              desc: for tests and benchmarks only
            - pkg: github.com/redlatch/redlatch/internal/expect
              desc: for tests only
            - pkg: github.com/redlatch/redlatch/internal/cli
              desc: only cmd/redlatch imports the command
  exclusions:
    presets:
      - std-error-handling
    rules:
      - path: (_test\.go|internal/(redis|sql|lock)test/|^bench/)
        linters: [gosec] # seeded randomness, throwaway passwords and files
      - path: ^internal/codec/
        linters: [gosec]
        text: G103 # it reaches unexported fields by their offsets
formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [github.com/redlatch/redlatch]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
