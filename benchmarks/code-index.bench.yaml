# yaml-language-server: $schema=bench.schema.json
# Needs Copilot CLI, a login and Node.js, and is paid for: 66 agent runs. Written by
#   server="env DO_NOT_TRACK=1 CODEGRAPH_NO_DAEMON=1 npx -y @colbymchenry/codegraph@1.6.1"
#   loopscore questions fastapi -o code-index.bench.yaml --mcp "$server serve --mcp" --prepare "$server init --yes"
# The answers come from the source, and hold for this commit only.
description: Does the MCP server make the answers better?
options:
  timeout: 360
variantDefaults:
  agent:
    type: copilot
variants:
  - name: control
  - name: with-mcp
    agent:
      mcpServers:
        index:
          command: env
          args:
            - DO_NOT_TRACK=1
            - CODEGRAPH_NO_DAEMON=1
            - npx
            - -y
            - '@colbymchenry/codegraph@1.6.1'
            - serve
            - --mcp
    commands:
      prepare:
        - env DO_NOT_TRACK=1 CODEGRAPH_NO_DAEMON=1 npx -y @colbymchenry/codegraph@1.6.1 init --yes
tasks:
  - name: callers
    repo:
      url: https://github.com/fastapi/fastapi
      ref: 11614be9021aa4ac078d4d0693a8b5250a1010d8
    query: |-
      Which functions call `OAuth2.make_not_authenticated_error` (defined in `fastapi/security/oauth2.py`) directly?
      Methods count as functions. Code in a nested or anonymous function belongs to the outermost function around it. A call counts only for the function that it resolves to by its declared or inferred types, under whatever name that was imported. A call through an interface or a base class counts for that type's method, not for those that implement or override it. Put your answer between `<answer>` and `</answer>`, one entry a line, in the form `name (path)`, or `Type.name (path)` for a method. Give paths from the repository's root.
      Consider the repository's Python files, but no test files. A test file is named test_*.py or *_test.py, or lies under a folder named test or tests or __tests__.
    measure:
      - type: answer
        expected:
          - OAuth2.__call__ (fastapi/security/oauth2.py)
          - OAuth2AuthorizationCodeBearer.__call__ (fastapi/security/oauth2.py)
          - OAuth2PasswordBearer.__call__ (fastapi/security/oauth2.py)
        files:
          - fastapi/security/oauth2.py
        symbols:
          - OAuth2.__call__
          - OAuth2AuthorizationCodeBearer.__call__
          - OAuth2PasswordBearer.__call__
        thresholds:
          precision: 0.8
        hard: true
  - name: callers-2
    repo:
      url: https://github.com/fastapi/fastapi
      ref: 11614be9021aa4ac078d4d0693a8b5250a1010d8
    query: |-
      Which functions call `HTTPBase.make_not_authenticated_error` (defined in `fastapi/security/http.py`) directly?
      Methods count as functions. Code in a nested or anonymous function belongs to the outermost function around it. A call counts only for the function that it resolves to by its declared or inferred types, under whatever name that was imported. A call through an interface or a base class counts for that type's method, not for those that implement or override it. Put your answer between `<answer>` and `</answer>`, one entry a line, in the form `name (path)`, or `Type.name (path)` for a method. Give paths from the repository's root.
      Consider the repository's Python files, but no test files. A test file is named test_*.py or *_test.py, or lies under a folder named test or tests or __tests__.
    measure:
      - type: answer
        expected:
          - HTTPBase.__call__ (fastapi/security/http.py)
          - HTTPBasic.__call__ (fastapi/security/http.py)
          - HTTPBearer.__call__ (fastapi/security/http.py)
          - HTTPDigest.__call__ (fastapi/security/http.py)
        files:
          - fastapi/security/http.py
        symbols:
          - HTTPBase.__call__
          - HTTPBasic.__call__
          - HTTPBearer.__call__
          - HTTPDigest.__call__
        thresholds:
          precision: 0.8
        hard: true
  - name: callees
    repo:
      url: https://github.com/fastapi/fastapi
      ref: 11614be9021aa4ac078d4d0693a8b5250a1010d8
    query: |-
      Which of this repository's functions does `File.__init__` (defined in `fastapi/params.py`) call directly, by name?
      Methods count as functions. Code in a nested or anonymous function belongs to the outermost function around it. A call counts only for the function that it resolves to by its declared or inferred types, under whatever name that was imported. A call through an interface or a base class counts for that type's method, not for those that implement or override it. Leave out constructors, properties, type conversions, its own nested functions and whatever comes from outside the repository. Put your answer between `<answer>` and `</answer>`, one entry a line, in the form `name (path)`, or `Type.name (path)` for a method. Give paths from the repository's root.
      Consider the repository's Python files, but no test files. A test file is named test_*.py or *_test.py, or lies under a folder named test or tests or __tests__.
    measure:
      - type: answer
        expected:
          - Form.__init__ (fastapi/params.py)
        files:
          - fastapi/params.py
        symbols:
          - Form.__init__
        thresholds:
          precision: 0.8
        hard: true
  - name: callees-2
    repo:
      url: https://github.com/fastapi/fastapi
      ref: 11614be9021aa4ac078d4d0693a8b5250a1010d8
    query: |-
      Which of this repository's functions does `OAuth2PasswordBearer.__init__` (defined in `fastapi/security/oauth2.py`) call directly, by name?
      Methods count as functions. Code in a nested or anonymous function belongs to the outermost function around it. A call counts only for the function that it resolves to by its declared or inferred types, under whatever name that was imported. A call through an interface or a base class counts for that type's method, not for those that implement or override it. Leave out constructors, properties, type conversions, its own nested functions and whatever comes from outside the repository. Put your answer between `<answer>` and `</answer>`, one entry a line, in the form `name (path)`, or `Type.name (path)` for a method. Give paths from the repository's root.
      Consider the repository's Python files, but no test files. A test file is named test_*.py or *_test.py, or lies under a folder named test or tests or __tests__.
    measure:
      - type: answer
        expected:
          - OAuth2.__init__ (fastapi/security/oauth2.py)
        files:
          - fastapi/security/oauth2.py
        symbols:
          - OAuth2.__init__
        thresholds:
          precision: 0.8
        hard: true
  - name: blast-radius
    repo:
      url: https://github.com/fastapi/fastapi
      ref: 11614be9021aa4ac078d4d0693a8b5250a1010d8
    query: |-
      Which functions reach `is_uploadfile_or_nonable_uploadfile_annotation` (defined in `fastapi/_compat/shared.py`) in at most three calls? That is its direct callers, their callers, and the callers of those.
      Methods count as functions. Code in a nested or anonymous function belongs to the outermost function around it. A call counts only for the function that it resolves to by its declared or inferred types, under whatever name that was imported. A call through an interface or a base class counts for that type's method, not for those that implement or override it. Put your answer between `<answer>` and `</answer>`, one entry a line, in the form `name (path)`, or `Type.name (path)` for a method. Give paths from the repository's root.
      Consider the repository's Python files, but no test files. A test file is named test_*.py or *_test.py, or lies under a folder named test or tests or __tests__.
    measure:
      - type: answer
        expected:
          - APIRoute.__init__ (fastapi/routing.py)
          - APIWebSocketRoute.__init__ (fastapi/routing.py)
          - analyze_param (fastapi/dependencies/utils.py)
          - get_dependant (fastapi/dependencies/utils.py)
          - get_parameterless_sub_dependant (fastapi/dependencies/utils.py)
          - is_uploadfile_sequence_annotation (fastapi/_compat/shared.py)
          - solve_dependencies (fastapi/dependencies/utils.py)
        files:
          - fastapi/_compat/shared.py
          - fastapi/dependencies/utils.py
          - fastapi/routing.py
        symbols:
          - APIRoute.__init__
          - APIWebSocketRoute.__init__
          - analyze_param
          - get_dependant
          - get_parameterless_sub_dependant
          - is_uploadfile_sequence_annotation
          - solve_dependencies
  - name: implementations
    repo:
      url: https://github.com/fastapi/fastapi
      ref: 11614be9021aa4ac078d4d0693a8b5250a1010d8
    query: |-
      Which named types extend or implement `SecurityBase` (defined in `fastapi/openapi/models.py`) directly, by naming it as a parent in their own declaration, under whatever name it was imported?
      Nested and local types count. Put your answer between `<answer>` and `</answer>`, one entry a line, in the form `name (path)`, or `Type.name (path)` for a method. Give paths from the repository's root.
      Consider the repository's Python files, but no test files. A test file is named test_*.py or *_test.py, or lies under a folder named test or tests or __tests__.
    measure:
      - type: answer
        expected:
          - APIKey (fastapi/openapi/models.py)
          - HTTPBase (fastapi/openapi/models.py)
          - OAuth2 (fastapi/openapi/models.py)
          - OpenIdConnect (fastapi/openapi/models.py)
        files:
          - fastapi/openapi/models.py
        symbols:
          - APIKey
          - HTTPBase
          - OAuth2
          - OpenIdConnect
        thresholds:
          precision: 0.8
        hard: true
  - name: module-map
    repo:
      url: https://github.com/fastapi/fastapi
      ref: 11614be9021aa4ac078d4d0693a8b5250a1010d8
    query: |-
      Take each folder and each source file directly in `fastapi/security/` as a module, called by its name without any extension. Which of these modules import from which others?
      Count `import` and `from … import` statements, wherever they stand, and only the file or folder that each one names. Leave out the `__init__` file directly in it. Ignore the imports of test files. A test file is named test_*.py or *_test.py, or lies under a folder named test or tests or __tests__. Put your answer between `<answer>` and `</answer>`, a line for each module that imports another, in the form `importer → imported, imported`.
      Consider every Python file of the repository and no other files.
    measure:
      - type: answer
        expected:
          - api_key → base
          - http → base, utils
          - oauth2 → base, utils
          - open_id_connect_url → base
  - name: consumers
    repo:
      url: https://github.com/fastapi/fastapi
      ref: 11614be9021aa4ac078d4d0693a8b5250a1010d8
    query: |-
      Which functions in other files name the type `OAuthFlows` (defined in `fastapi/openapi/models.py`) in their signature or body, under whatever name it was imported?
      Comments and strings do not count; the methods that an interface declares do. Methods count as functions. Code in a nested or anonymous function belongs to the outermost function around it. Put your answer between `<answer>` and `</answer>`, one entry a line, in the form `name (path)`, or `Type.name (path)` for a method. Give paths from the repository's root.
      Consider the repository's Python files, but no test files. A test file is named test_*.py or *_test.py, or lies under a folder named test or tests or __tests__.
    measure:
      - type: answer
        expected:
          - OAuth2.__init__ (fastapi/security/oauth2.py)
          - OAuth2AuthorizationCodeBearer.__init__ (fastapi/security/oauth2.py)
          - OAuth2PasswordBearer.__init__ (fastapi/security/oauth2.py)
        files:
          - fastapi/security/oauth2.py
        symbols:
          - OAuth2.__init__
          - OAuth2AuthorizationCodeBearer.__init__
          - OAuth2PasswordBearer.__init__
        thresholds:
          precision: 0.8
        hard: true
  - name: consumers-2
    repo:
      url: https://github.com/fastapi/fastapi
      ref: 11614be9021aa4ac078d4d0693a8b5250a1010d8
    query: |-
      Which functions in other files name the type `Form` (defined in `fastapi/params.py`) in their signature or body, under whatever name it was imported?
      Comments and strings do not count; the methods that an interface declares do. Methods count as functions. Code in a nested or anonymous function belongs to the outermost function around it. Put your answer between `<answer>` and `</answer>`, one entry a line, in the form `name (path)`, or `Type.name (path)` for a method. Give paths from the repository's root.
      Consider the repository's Python files, but no test files. A test file is named test_*.py or *_test.py, or lies under a folder named test or tests or __tests__.
    measure:
      - type: answer
        expected:
          - Form (fastapi/param_functions.py)
          - _get_multidict_value (fastapi/dependencies/utils.py)
          - _should_embed_body_fields (fastapi/dependencies/utils.py)
          - analyze_param (fastapi/dependencies/utils.py)
          - get_body_field (fastapi/dependencies/utils.py)
          - get_request_handler (fastapi/routing.py)
        files:
          - fastapi/dependencies/utils.py
          - fastapi/param_functions.py
          - fastapi/routing.py
        symbols:
          - Form
          - _get_multidict_value
          - _should_embed_body_fields
          - analyze_param
          - get_body_field
          - get_request_handler
        thresholds:
          precision: 0.8
        hard: true
  - name: consumers-3
    repo:
      url: https://github.com/fastapi/fastapi
      ref: 11614be9021aa4ac078d4d0693a8b5250a1010d8
    query: |-
      Which functions in other files name the type `Body` (defined in `fastapi/params.py`) in their signature or body, under whatever name it was imported?
      Comments and strings do not count; the methods that an interface declares do. Methods count as functions. Code in a nested or anonymous function belongs to the outermost function around it. Put your answer between `<answer>` and `</answer>`, one entry a line, in the form `name (path)`, or `Type.name (path)` for a method. Give paths from the repository's root.
      Consider the repository's Python files, but no test files. A test file is named test_*.py or *_test.py, or lies under a folder named test or tests or __tests__.
    measure:
      - type: answer
        expected:
          - Body (fastapi/param_functions.py)
          - analyze_param (fastapi/dependencies/utils.py)
          - get_body_field (fastapi/dependencies/utils.py)
          - get_dependant (fastapi/dependencies/utils.py)
          - get_openapi_operation_request_body (fastapi/openapi/utils.py)
          - is_scalar_field (fastapi/_compat/v2.py)
        files:
          - fastapi/_compat/v2.py
          - fastapi/dependencies/utils.py
          - fastapi/openapi/utils.py
          - fastapi/param_functions.py
        symbols:
          - Body
          - analyze_param
          - get_body_field
          - get_dependant
          - get_openapi_operation_request_body
          - is_scalar_field
        thresholds:
          precision: 0.8
        hard: true
  - name: deletion-impact
    repo:
      url: https://github.com/fastapi/fastapi
      ref: 11614be9021aa4ac078d4d0693a8b5250a1010d8
    query: |-
      Suppose `fastapi/params.py` were deleted. Which of its top-level functions, classes and variables whose names do not start with an underscore do other files name in their code, and which files are those?
      An import of the name counts; comments and strings do not. Put your answer between `<answer>` and `</answer>`, a line for each one that is used elsewhere, in the form `name → path, path`. Give paths from the repository's root.
      Consider the repository's Python files, but no test files. A test file is named test_*.py or *_test.py, or lies under a folder named test or tests or __tests__.
    measure:
      - type: answer
        expected:
          - Body → fastapi/_compat/v2.py, fastapi/dependencies/utils.py, fastapi/openapi/utils.py, fastapi/param_functions.py
          - Cookie → fastapi/param_functions.py
          - Depends → fastapi/applications.py, fastapi/dependencies/utils.py, fastapi/param_functions.py, fastapi/routing.py
          - File → fastapi/dependencies/utils.py, fastapi/param_functions.py
          - Form → fastapi/dependencies/utils.py, fastapi/param_functions.py, fastapi/routing.py
          - Header → fastapi/param_functions.py
          - Param → fastapi/dependencies/utils.py
          - ParamTypes → fastapi/dependencies/utils.py, fastapi/openapi/utils.py
          - Path → fastapi/dependencies/utils.py, fastapi/param_functions.py
          - Query → fastapi/dependencies/utils.py, fastapi/param_functions.py
          - Security → fastapi/dependencies/utils.py, fastapi/param_functions.py
        files:
          - fastapi/_compat/v2.py
          - fastapi/applications.py
          - fastapi/dependencies/utils.py
          - fastapi/openapi/utils.py
          - fastapi/param_functions.py
          - fastapi/routing.py
        symbols:
          - Body
          - Cookie
          - Depends
          - File
          - Form
          - Header
          - Param
          - ParamTypes
          - Path
          - Query
          - Security
        thresholds:
          precision: 0.8
        hard: true
