openapi: 3.1.0
info: {title: Floodwall, version: "1", description: Scores network flow records for DDoS.}
paths:
  /v1/score:
    post:
      operationId: score
      summary: Score records, and answer one score and verdict for each, in order
      description: Any body may be gzipped. Ask for Arrow with the Accept header.
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/Request"}}
          text/csv: {schema: {type: string}}
          application/vnd.apache.parquet: {}
          application/vnd.apache.arrow.stream: {}
          application/vnd.apache.arrow.file: {}
      responses:
        "200":
          description: The records were scored. As Arrow, the columns are score, verdict and reason.
          headers:
            Floodwall-Model: {description: The model's version, schema: {type: string}}
          content:
            application/json: {schema: {$ref: "#/components/schemas/Answer"}}
            application/vnd.apache.arrow.stream: {}
        "400": {$ref: "#/components/responses/Error", description: The body cannot be read or lacks a column}
        "401": {$ref: "#/components/responses/Error", description: The token is missing or wrong}
        "408": {$ref: "#/components/responses/Error", description: The body stopped arriving}
        "413": {$ref: "#/components/responses/Error", description: Too many bytes or records}
        "415": {$ref: "#/components/responses/Error", description: An unsupported media type or encoding}
        "429": {$ref: "#/components/responses/Error", description: Too many requests in flight; see Retry-After}
  /v1/model:
    get:
      operationId: model
      summary: The model being served
      responses:
        "200":
          description: Its name, threshold and test figures
          content:
            application/json: {schema: {$ref: "#/components/schemas/Model"}}
        "401": {$ref: "#/components/responses/Error"}
  /metrics:
    get:
      operationId: metrics
      summary: Prometheus metrics
      responses:
        "200": {description: Metrics of all workers, content: {text/plain: {}}}
        "401": {$ref: "#/components/responses/Error"}
  /readyz:
    get: {operationId: ready, security: [], responses: {"200": {description: A model is loaded}}}
  /livez:
    get: {operationId: live, security: [], responses: {"200": {description: The worker is running}}}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  responses:
    Error:
      description: What was wrong, and what to do
      content:
        application/json:
          schema: {type: object, required: [error], properties: {error: {type: string}}}
  schemas:
    Request:
      type: object
      required: [records]
      properties:
        records: {type: array, minItems: 1, items: {$ref: "#/components/schemas/Record"}}
    Record:
      type: object
      description: >-
        Each of these columns must occur in the request, under any CICFlowMeter spelling.
        A record that lacks one, or has a value out of range, is judged invalid.
      properties: {}
    Answer:
      type: object
      required: [model, simulated, scores, verdicts, invalid]
      properties:
        model: {type: string}
        simulated: {type: boolean, description: The model was trained on simulated data}
        scores: {type: array, items: {type: [number, "null"], minimum: 0, maximum: 1}}
        verdicts: {type: array, items: {enum: [attack, benign, invalid]}}
        families:
          description: Only from a champion that names attacks
          type: array
          items: {type: [string, "null"]}
        invalid:
          type: array
          items: {type: object, required: [row, reason], properties: {row: {type: integer}, reason: {type: string}}}
    Model:
      type: object
      required: [model, version, name, simulated, threshold, features, meter, metrics]
      properties:
        model: {type: string, description: "The same as version, under the name that answers use"}
        version: {type: string}
        name: {type: string}
        simulated: {type: boolean}
        threshold: {type: number, description: A score above this is an attack}
        features: {type: array, items: {type: string}}
        meter: {enum: [java, python]}
        metrics: {type: object}
