# dist.sh sets the variables, and runs nfpm where it has laid out an archive's files.
name: xtomp
version: ${VERSION}
arch: ${GOARCH}
section: net
priority: optional
maintainer: The xtomp project
description: |
  in-memory STOMP broker
  xtomp serves topics and queues over TCP, TLS and WebSocket.
depends:
  - init-system-helpers
  - passwd
umask: 0o022
contents:
  - { src: xtomp, dst: /usr/bin/xtomp }
  - { src: deploy/xtomp.conf, dst: /etc/xtomp/xtomp.conf, type: config|noreplace }
  - { src: deploy/xtomp.service, dst: /lib/systemd/system/xtomp.service }
  - { src: xtomp.1.gz, dst: /usr/share/man/man1/xtomp.1.gz }
  - { src: completions/xtomp.bash, dst: /usr/share/bash-completion/completions/xtomp }
  - { src: completions/xtomp.zsh, dst: /usr/share/zsh/vendor-completions/_xtomp }
  - { src: completions/xtomp.fish, dst: /usr/share/fish/vendor_completions.d/xtomp.fish }
  - { src: docs, dst: /usr/share/doc/xtomp/docs, type: tree }
  - { src: deploy, dst: /usr/share/doc/xtomp/deploy, type: tree }
  - { src: README.md, dst: /usr/share/doc/xtomp/README.md }
  - { src: NOTICES, dst: /usr/share/doc/xtomp/NOTICES }
scripts:
  preinstall: ../../../deploy/deb/preinst
  postinstall: ../../../deploy/deb/postinst
  preremove: ../../../deploy/deb/prerm
  postremove: ../../../deploy/deb/postrm
