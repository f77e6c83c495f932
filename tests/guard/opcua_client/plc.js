// A PLC on node-opcua, which shares no code with the station's library.
// It takes a JSON command on each line of its input, and answers each with a line that starts "= ".
import { createInterface } from "node:readline";
import { OPCUACertificateManager } from "node-opcua-certificate-manager";
import { AttributeIds, OPCUAClient, TimestampsToReturn } from "node-opcua-client";

const [url, rootFolder] = process.argv.slice(2);
const certificates = new OPCUACertificateManager({ rootFolder, automaticallyAcceptUnknownCertificate: true });
const types = { request: "UInt16", confirm: "Boolean", product: "UInt16", part_id: "String" };
const tag = (name) => ({ nodeId: `ns=2;s=${name}`, attributeId: AttributeIds.Value });
let client, session;

const commands = {
  async connect(securityMode, securityPolicy) {
    await client?.disconnect();
    client = OPCUAClient.create({
      securityMode,
      securityPolicy,
      clientCertificateManager: certificates,
      connectionStrategy: { maxRetry: 0 },
      endpointMustExist: false,
    });
    await client.connect(url);
    session = await client.createSession();
    return "connected";
  },

  async write(values) {
    const writes = Object.entries(values).map(([name, value]) => ({
      ...tag(`Commands.${name}`),
      value: { value: { dataType: types[name], value } },
    }));
    return (await session.write(writes)).map((code) => code.name);
  },

  async status() {
    const { references } = await session.browse({ nodeId: "ns=2;s=Status", referenceTypeId: "HasComponent", resultMask: 63 });
    const names = references.map((reference) => reference.browseName.name);
    const values = await session.read(names.map((name) => tag(`Status.${name}`)));
    return Object.fromEntries(names.map((name, index) => [name, values[index].value.value]));
  },

  // This learns of the change from a subscription, without polling.
  async when(name) {
    const subscription = await session.createSubscription2({ requestedPublishingInterval: 20, publishingEnabled: true });
    const item = await subscription.monitor(tag(`Status.${name}`), { samplingInterval: 0 }, TimestampsToReturn.Both);
    await new Promise((resolve) => item.on("changed", ({ value }) => value.value && resolve()));
    await subscription.terminate();
    return commands.status();
  },
};

for await (const line of createInterface(process.stdin)) {
  const [name, ...values] = JSON.parse(line);
  console.log(`= ${JSON.stringify(await commands[name](...values).catch((error) => error.message))}`);
}
process.exit();
