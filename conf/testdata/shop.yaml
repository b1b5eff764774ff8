# The same broker as in the other shop files.
error_log: stderr warn
loops: 2
events:
  worker_connections: 5000
xtomp:
  server:
    listen:
      - 127.0.0.1:7000
      - unix:/run/shop.sock web
    timeout: 90
    max_memory: 256m
    heart_beat_grace: 1.5
    websockets: on
    websockets_origin: [https://shop.example, https://admin.example]
    account:
      - name: Zoë
        passcode: "010 #1"
        read: [/topic/Prices.*, /queue/orders]
    destination:
      - name: /topic/Prices.*
        history: 10
      - name: /queue/orders
        min_delivery: 1
        expiry: 2h
