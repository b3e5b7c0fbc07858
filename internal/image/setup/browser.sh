# shellcheck shell=sh
# Chromium names itself localhost in its answers, which is no use to a client that came
# through a sandbox's URL. nginx puts that URL's host in its place.
cat >"$1/etc/nginx/cdp.conf" <<'END'
pid /run/cdp.pid;
user www-data;
events {}
http {
	access_log off;
	map $http_x_forwarded_host $outer_host { "" $http_host; default $http_x_forwarded_host; }
	map $http_x_forwarded_proto $outer_scheme { https wss; default ws; }
	server {
		listen 127.0.0.1:9222;
		location / {
			proxy_pass http://127.0.0.1:9223;
			proxy_http_version 1.1;
			proxy_set_header Upgrade $http_upgrade;
			proxy_set_header Connection upgrade;
			proxy_read_timeout 24h;
			sub_filter_types application/json;
			sub_filter_once off;
			sub_filter ws://127.0.0.1:9223 $outer_scheme://$outer_host;
		}
	}
}
END
cat >"$1/usr/local/bin/start-browser" <<'END'
#!/bin/sh
# Serves Chromium's DevTools protocol on port 9222, and starts Chromium again if it ends.
# The VM is the sandbox; Chromium's own does not run as root.
nginx -c /etc/nginx/cdp.conf
while :; do
	chromium-headless-shell --no-sandbox --disable-gpu --disable-background-networking --disable-component-update \
		--no-first-run --remote-debugging-port=9223 about:blank
	sleep 1
done
END
chmod 755 "$1/usr/local/bin/start-browser"
