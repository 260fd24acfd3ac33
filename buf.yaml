version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
  except:
    # The stream and the unary call share their messages, as do both ends of a link.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
