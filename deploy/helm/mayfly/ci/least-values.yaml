image: {repository: registry.example.com/mayfly, tag: "1"}
database: {url: "postgres://mayfly:hush@db/mayfly"}
bucket: {url: "s3://mayfly/a?region=eu-west-1", accessKeyId: hush-id, secretAccessKey: hush-key}
